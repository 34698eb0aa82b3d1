#include "symbolizer/loaded_assemblies.h"

#include "symbolizer/clr/emitted_module.h"
#include "symbolizer/jit/name_table.h"
#include "symbolizer/names/display_name.h"

#define MAX_MODULES 16384

static const struct loaded_assembly emitted = {.is_emitted = true};

void loaded_assembly_done(struct loaded_assembly *loaded)
{
    if (loaded->memory)
        assembly_free(loaded->assembly);
    blob_free(loaded->memory);
}

/* Where the image's code is mapped from tells where in that file the image starts. */
static struct assembly *find_in_file(const struct address_space *space, const struct module_image *image,
                                     struct blob *memory, struct module **ret_holder)
{
    const struct region *region = address_space_next(space, image->base);
    struct pe_image headers;
    if (!image->is_mapped || !region || !region->module || region->end - image->base > image->size + 64 * KIB ||
        pe_image_init(&headers, memory, 0, true) < 0)
        return NULL;

    uint64_t offset;
    const uint64_t middle = region->start + (region->end - region->start) / 2;
    if (!pe_image_offset_of_rva(&headers, middle - image->base, &offset))
        return NULL;
    struct assembly *assembly = module_assembly(region->module, region_file_offset(region, middle) - offset);
    if (!assembly || memcmp(assembly->pe.sections, headers.sections, sizeof(headers.sections)) != 0)
        return NULL;
    *ret_holder = region->module;
    return assembly;
}

static int load(const struct loaded_assemblies *loaded, const struct module_image *image, bool may_share,
                struct loaded_assembly *ret)
{
    *ret = (struct loaded_assembly){.base = image->base};
    const int result = target_memory_blob(loaded->runtime->target, image->base, image->size, &ret->memory);
    if (result < 0)
        return result;
    ret->assembly = may_share ? find_in_file(loaded->space, image, ret->memory, &ret->holder) : NULL;
    if (ret->assembly)
        blob_free(TAKE(ret->memory));
    else
        (void)assembly_new(ret->memory, 0, image->is_mapped, loaded->bundle_name ? loaded->bundle_name : "precompiled",
                           &ret->assembly);
    return 0;
}

static const struct loaded_assembly *get_image(struct loaded_assemblies *loaded, const struct module_image *image)
{
    const struct loaded_assembly *known = hash_map_pointer(&loaded->by_base, image->base);
    if (known || loaded->by_base.count >= MAX_MODULES)
        return known;
    AUTO_FREE struct loaded_assembly *added = malloc(sizeof(*added));
    if (!added || load(loaded, image, true, added) < 0)
        return NULL;
    if (hash_map_set_pointer(&loaded->by_base, image->base, added) < 0) {
        loaded_assembly_done(added);
        return NULL;
    }
    return TAKE(added);
}

const struct loaded_assembly *loaded_assemblies_get_image(struct loaded_assemblies *loaded, uint64_t start,
                                                          uint64_t end)
{
    return get_image(loaded, &(struct module_image){start, (uint32_t)MIN(end - start, UINT32_MAX), .is_mapped = true});
}

const struct loaded_assembly *loaded_assemblies_get(struct loaded_assemblies *loaded, uint64_t module)
{
    const struct loaded_assembly *found = hash_map_pointer(&loaded->by_module, module);
    if (found || loaded->by_module.count >= MAX_MODULES || !clr_runtime_is_trusted(loaded->runtime))
        return found;
    struct module_image image;
    const int result = method_desc_module_image(loaded->runtime, module, &image);
    if (result == 0 || result == -ENOENT)
        found = result == 0 ? get_image(loaded, &image) : &emitted;
    if (found)
        (void)hash_map_set_pointer(&loaded->by_module, module, (void *)found);
    return found;
}

const struct loaded_assembly *loaded_assemblies_find(struct loaded_assemblies *loaded, uint64_t module,
                                                     bool is_collectible, struct loaded_assembly *passing)
{
    if (!is_collectible)
        return loaded_assemblies_get(loaded, module);
    struct module_image image;
    const int result = method_desc_module_image(loaded->runtime, module, &image);
    if (result == -ENOENT)
        return &emitted;
    return result == 0 && load(loaded, &image, false, passing) == 0 ? passing : NULL;
}

bool loaded_assembly_is_in_tables(const struct loaded_assembly *loaded, enum metadata_table table, uint32_t row)
{
    const struct assembly *assembly = loaded->assembly;
    return loaded->is_emitted || (assembly && assembly->name && row > assembly->metadata.tables[table].row_count);
}

static bool name_in(const struct clr_runtime *runtime, const struct loaded_assembly *loaded,
                    const struct method_desc *method, struct frame_name *name)
{
    if (loaded_assembly_is_in_tables(loaded, TABLE_METHOD_DEF, method->method_row))
        return emitted_module_name_method(runtime, method, name);
    if (!loaded->assembly)
        return false;
    /* The type's own row must agree, or the module is not the method's. A row past 16 bits may be kept elsewhere. */
    const uint32_t owner =
        metadata_search(&loaded->assembly->metadata, TABLE_TYPE_DEF, TYPE_DEF_FIRST_METHOD, method->method_row);
    return (owner == method->type_row || owner >= UINT16_MAX) &&
           assembly_name_method(loaded->assembly, method->method_row, name);
}

static bool name_dynamic(const struct target *target, uint64_t address, struct frame_name *name)
{
    char buffer[NAME_MAX_BYTES];
    const char *text = target_read_string(target, address, buffer, sizeof(buffer));
    if (!text)
        return false;
    display_name_set_dynamic(name, text);
    return true;
}

bool loaded_assemblies_name_method(struct loaded_assemblies *loaded, uint64_t method_desc, bool is_collectible,
                                   struct frame_name *name, struct method_traits *ret_traits)
{
    const struct clr_runtime *runtime = loaded->runtime;
    struct method_desc method;
    *ret_traits = (struct method_traits){.is_dynamic = true};
    if (!clr_runtime_is_trusted(runtime) || method_desc_read(runtime, method_desc, &method) < 0)
        return false;
    if (method.dynamic_name)
        return name_dynamic(runtime->target, method.dynamic_name, name);

    *ret_traits = (struct method_traits){.is_async_thunk = method.is_async_thunk, .row = method.method_row};
    AUTO(loaded_assembly_done) struct loaded_assembly passing = {0};
    const struct loaded_assembly *found = loaded_assemblies_find(loaded, method.module, is_collectible, &passing);
    return found && name_in(runtime, found, &method, name);
}

size_t loaded_assemblies_bytes(const struct loaded_assemblies *loaded)
{
    size_t bytes = 0;
    HASH_MAP_FOREACH(slot, &loaded->by_base) {
        const struct loaded_assembly *one = slot->pointer;
        if (one->memory)
            bytes += blob_allowance(one->memory)->used + (one->assembly ? assembly_bytes(one->assembly) : 0);
    }
    return bytes;
}

void loaded_assemblies_done(struct loaded_assemblies *loaded)
{
    HASH_MAP_FOREACH(slot, &loaded->by_base) {
        loaded_assembly_done(slot->pointer);
        free(slot->pointer);
    }
    hash_map_done(&loaded->by_base);
    hash_map_done(&loaded->by_module);
}
