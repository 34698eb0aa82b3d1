#include "symbolizer/module.h"

#include "symbolizer/assembly/bundle.h"

#define MAX_VDSO_BYTES MIB
#define MIN_CORECLR_BYTES (2 * MIB)
#define MAX_BUNDLED_ASSEMBLIES 16384

/* The vDSO has no file. It is copied at once, as the module may outlive this process. */
static int open_vdso(const struct target *target, const struct mapping *mapping, struct file_identity *ret_identity,
                     struct blob **ret_bytes)
{
    const uint64_t size = mapping->end - mapping->start;
    if (size > MAX_VDSO_BYTES)
        return -EFBIG;
    AUTO_FREE uint8_t *copy = malloc(size);
    const int result = copy ? target_read(target, mapping->start, copy, size) : -ENOMEM;
    if (result < 0)
        return result;
    *ret_identity = (struct file_identity){.size = size, .modified = hash_bytes(copy, size, 0)};
    return blob_from_allocation(TAKE(copy), size, ret_bytes);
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

void module_unref(struct module *module) // NOLINT(misc-no-recursion): a component has none of its own
{
    if (!module || --module->references > 0)
        return;
    ARRAY_FOREACH(known, &module->cache->modules)
        if (*known == module)
            *known = module->cache->modules.items[--module->cache->modules.count];
    HASH_MAP_FOREACH(slot, &module->assembly_by_origin)
        assembly_free(slot->pointer);
    hash_map_done(&module->assembly_by_origin);
    HASH_MAP_FOREACH(slot, &module->unpacked_by_origin)
        if (slot->pointer != module)
            blob_free(slot->pointer);
    hash_map_done(&module->unpacked_by_origin);
    ARRAY_FOREACH(component, &module->components)
        module_unref(*component);
    ARRAY_DONE(&module->components);
    aot_image_free(module->aot);
    native_image_free(module->native);
    blob_free(module->bytes);
    free(module->name);
    free(module);
}

size_t module_bytes(const struct module *module)
{
    size_t bytes = sizeof(*module) + blob_allowance(module->bytes)->used +
                   (module->native ? native_image_bytes(module->native) : 0) +
                   (module->aot ? aot_image_bytes(module->aot) : 0);
    HASH_MAP_FOREACH(slot, &module->assembly_by_origin)
        bytes += assembly_bytes(slot->pointer);
    return bytes;
}

/* A composite image's frames are named from other files, so all names come first. libelf and libdw point into a native
 * file, which stays as it is. */
void module_cache_sweep(const struct module_cache *cache)
{
    ARRAY_FOREACH(module, &cache->modules)
        HASH_MAP_FOREACH(slot, &(*module)->assembly_by_origin)
            assembly_keep_names(slot->pointer);
    ARRAY_FOREACH(module, &cache->modules)
        if (!(*module)->native)
            blob_drop_pages((*module)->bytes);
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

static enum runtime_kind find_runtime(struct module *module, const struct elf_file *file)
{
    if (aot_file_recognise(file, &module->aot_file))
        return RUNTIME_NATIVE_AOT;
    const bool is_coreclr = module->identity.size >= MIN_CORECLR_BYTES && clr_file_recognise(file, &module->runtime);
    return is_coreclr ? RUNTIME_CORECLR : RUNTIME_NONE;
}

/* Every large file is asked, and most never have a sample, so what is read for the answer is not kept. */
static void recognise(struct module *module)
{
    struct elf_file file;
    if (elf_file_init(&file, module->bytes) == 0)
        module->runtime_kind = find_runtime(module, &file);
    elf_file_done(&file);
    if (!module->native && module->assembly_by_origin.count == 0)
        blob_forget(module->bytes);
}

enum runtime_kind module_runtime_kind(struct module *module)
{
    if (!module->has_tried_runtime && module->identity.size >= MODULE_MIN_RUNTIME_BYTES)
        recognise(module);
    module->has_tried_runtime = true;
    return module->runtime_kind;
}

struct clr_version module_runtime_version(const struct module *module)
{
    return module->runtime_kind == RUNTIME_NATIVE_AOT ? module->aot_file.version : module->runtime.version;
}

struct aot_image *module_aot(struct module *module)
{
    if (!module->aot && module_runtime_kind(module) == RUNTIME_NATIVE_AOT && module_native(module))
        (void)aot_image_new(module->native, &module->aot_file, &module->aot);
    return module->aot;
}

const struct hijack_code *module_hijack_code(struct module *module)
{
    if (!module->has_tried_hijack && module_runtime_kind(module) != RUNTIME_NONE && module_native(module)) {
        const struct elf_file *file = &module->native->file;
        module->has_hijack = module->runtime_kind == RUNTIME_CORECLR ? hijack_find_code(file, &module->hijack)
                                                                     : hijack_find_aot_code(file, &module->hijack);
    }
    module->has_tried_hijack = true;
    return module->has_hijack ? &module->hijack : NULL;
}

/* `key` is the assembly's offset in the module's file, and `origin` that in `bytes`. */
static struct assembly *get_assembly(struct module *module, uint64_t key, struct blob *bytes, uint64_t origin)
{
    struct assembly *assembly = hash_map_pointer(&module->assembly_by_origin, key);
    if (assembly || module->assembly_by_origin.count >= MAX_BUNDLED_ASSEMBLIES ||
        assembly_new(bytes, origin, false, module->name, &assembly) < 0)
        return assembly;
    if (hash_map_set_pointer(&module->assembly_by_origin, key, assembly) < 0) {
        assembly_free(assembly);
        return NULL;
    }
    return assembly;
}

struct assembly *module_assembly(struct module *module, uint64_t origin)
{
    return get_assembly(module, origin, module->bytes, origin);
}

static struct blob *get_unpacked(struct module *module, const struct bundled_file *file)
{
    void *known = hash_map_pointer(&module->unpacked_by_origin, file->offset);
    if (known)
        return known == module ? NULL : known;
    struct blob *bytes = NULL;
    (void)bundle_unpack(module->bytes, file, &bytes);
    if (hash_map_set_pointer(&module->unpacked_by_origin, file->offset, bytes ? (void *)bytes : module) < 0)
        blob_free(TAKE(bytes));
    return bytes;
}

struct assembly *module_bundled_assembly(struct module *module, const char *name)
{
    struct bundled_file file;
    if (!module->runtime.bundle_offset || !bundle_find_file(module->bytes, module->runtime.bundle_offset, name, &file))
        return NULL;
    if (!file.packed_size)
        return module_assembly(module, file.offset);
    struct blob *bytes = get_unpacked(module, &file);
    return bytes ? get_assembly(module, file.offset, bytes, 0) : NULL;
}
