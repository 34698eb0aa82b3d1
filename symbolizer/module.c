#include "symbolizer/module.h"

#define MAX_VDSO_BYTES MIB
#define MAX_BUNDLED_ASSEMBLIES 16384

/* The vDSO has no file. It is copied at once, as the module may outlive this process. */
static int open_vdso(const struct target *target, const struct mapping *mapping, struct file_identity *ret_identity,
                     struct blob **ret_bytes)
{
    const uint64_t size = mapping->end - mapping->start;
    const int result = size <= MAX_VDSO_BYTES ? target_memory_blob(target, mapping->start, size, ret_bytes) : -EFBIG;
    if (result < 0)
        return result;
    const struct cursor whole = blob_range(*ret_bytes, 0, size);
    if (whole.failed) {
        blob_free(*ret_bytes);
        return -EFAULT;
    }
    *ret_identity = (struct file_identity){.size = size, .modified = hash_bytes(whole.at, whole.left, 0)};
    return 0;
}

static char *module_name(const char *path)
{
    static const char deleted[] = " (deleted)";
    const char *name = strcmp(path, "[vdso]") == 0 ? "vdso" : path_file_name(path);
    return strndup(name, strlen(name) - (string_ends_with(name, deleted) ? strlen(deleted) : 0));
}

int module_open(struct module_cache *cache, const struct target *target, const struct mapping *mapping,
                struct module **ret_module)
{
    struct file_identity identity;
    struct blob *bytes;
    const int result = mapping->inode ? target->open_mapped(target->context, mapping, &identity, &bytes)
                                      : open_vdso(target, mapping, &identity, &bytes);
    if (result < 0)
        return result;
    ARRAY_FOREACH(known, &cache->modules) {
        if (memcmp(&(*known)->identity, &identity, sizeof(identity)) == 0) {
            blob_free(bytes);
            *ret_module = module_ref(*known);
            return 0;
        }
    }

    AUTO_FREE struct module *module = malloc(sizeof(*module));
    AUTO_FREE char *name = module_name(mapping->path);
    if (!module || !name || ARRAY_PUSH(&cache->modules, module) < 0) {
        blob_free(bytes);
        return -ENOMEM;
    }
    *module =
        (struct module){.cache = cache, .references = 1, .identity = identity, .name = TAKE(name), .bytes = bytes};
    *ret_module = TAKE(module);
    return 0;
}

struct module *module_ref(struct module *module)
{
    if (module)
        module->references++;
    return module;
}

void module_unref(struct module *module)
{
    if (!module || --module->references > 0)
        return;
    ARRAY_FOREACH(known, &module->cache->modules)
        if (*known == module)
            *known = module->cache->modules.items[--module->cache->modules.count];
    HASH_MAP_FOREACH(slot, &module->assembly_by_origin)
        assembly_free(slot->pointer);
    hash_map_done(&module->assembly_by_origin);
    native_image_free(module->native);
    blob_free(module->bytes);
    free(module->name);
    free(module);
}

size_t module_bytes(const struct module *module)
{
    size_t bytes = sizeof(*module) + blob_allowance(module->bytes)->used +
                   (module->native ? native_image_bytes(module->native) : 0);
    HASH_MAP_FOREACH(slot, &module->assembly_by_origin)
        bytes += assembly_bytes(slot->pointer);
    return bytes;
}

void module_cache_done(struct module_cache *cache)
{
    ARRAY_DONE(&cache->modules);
}

struct native_image *module_native(struct module *module)
{
    if (!module->has_tried_native)
        (void)native_image_new(module->name, module->bytes, &module->native);
    module->has_tried_native = true;
    return module->native;
}

/* Every large file is asked, and most never have a sample, so what is read for the answer is not kept. */
static void recognise(struct module *module)
{
    struct elf_file file;
    module->is_runtime = elf_file_init(&file, module->bytes) == 0 && clr_file_recognise(&file, &module->runtime);
    elf_file_done(&file);
    if (!module->native && module->assembly_by_origin.count == 0)
        blob_forget(module->bytes);
}

const struct clr_file *module_runtime(struct module *module)
{
    if (!module->has_tried_runtime)
        recognise(module);
    module->has_tried_runtime = true;
    return module->is_runtime ? &module->runtime : NULL;
}

const struct hijack_code *module_hijack_code(struct module *module)
{
    if (!module->has_tried_hijack && module_runtime(module))
        module->has_hijack = hijack_find_code(&module->native->file, &module->hijack);
    module->has_tried_hijack = true;
    return module->has_hijack ? &module->hijack : NULL;
}

struct assembly *module_assembly(struct module *module, uint64_t origin)
{
    struct assembly *assembly = hash_map_pointer(&module->assembly_by_origin, origin);
    if (assembly || module->assembly_by_origin.count >= MAX_BUNDLED_ASSEMBLIES ||
        assembly_new(module->bytes, origin, false, module->name, &assembly) < 0)
        return assembly;
    if (hash_map_set_pointer(&module->assembly_by_origin, origin, assembly) < 0) {
        assembly_free(assembly);
        return NULL;
    }
    return assembly;
}
