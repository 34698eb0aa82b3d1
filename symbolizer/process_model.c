#include "symbolizer/process_model.h"

#include "base/io.h"
#include "symbolizer/layout_check.h"

#define PILE_BEFORE_TRIM 500
#define TIMED_SITES_BEFORE_TRIM 2000

static void init(struct process_model *model, const struct target *target, struct module_cache *module_cache)
{
    *model = (struct process_model){.target = target, .module_cache = module_cache};
    model->code_map.runtime = &model->runtime;
    model->assemblies = (struct loaded_assemblies){.runtime = &model->runtime, .space = &model->space};
    listed_names_init(&model->listed);
    model->methods = (struct jit_methods){.assemblies = &model->assemblies, .listed = &model->listed};
    model->inlinees.assemblies = &model->assemblies;
}

int process_model_new(const struct target *target, struct module_cache *module_cache, struct process_model **ret_model)
{
    *ret_model = malloc(sizeof(**ret_model));
    if (!*ret_model)
        return -ENOMEM;
    init(*ret_model, target, module_cache);
    return 0;
}

static void site_cache_done(struct site_cache *cache)
{
    hash_map_done(&cache->by_pc);
    hash_map_done(&cache->inlined_frames);
    arena_done(&cache->storage);
}

static size_t site_cache_bytes(const struct site_cache *cache)
{
    return hash_map_bytes(&cache->by_pc) + hash_map_bytes(&cache->inlined_frames) + cache->storage.total_bytes;
}

void process_model_forget_sites(struct process_model *model)
{
    site_cache_done(&model->timed_sites);
    site_cache_done(&model->other_sites);
}

size_t process_model_type_name_bytes(const struct process_model *model)
{
    return hash_map_bytes(&model->type_names) + model->type_name_storage.total_bytes;
}

void process_model_forget_type_names(struct process_model *model)
{
    hash_map_done(&model->type_names);
    arena_done(&model->type_name_storage);
}

void process_model_clear(struct process_model *model)
{
    process_model_forget_type_names(model);
    process_model_forget_sites(model);
    frame_set_done(&model->fixed_frames);
    frame_set_done(&model->line_frames);
    inlinees_done(&model->inlinees);
    jit_methods_done(&model->methods);
    listed_names_done(&model->listed);
    loaded_assemblies_done(&model->assemblies);
    clr_code_map_done(&model->code_map);
    address_space_done(&model->space);
    string_table_done(&model->paths);
    HASH_MAP_FOREACH(slot, &model->modules)
        module_unref(slot->pointer);
    hash_map_done(&model->modules);
    init(model, model->target, model->module_cache);
}

void process_model_free(struct process_model *model)
{
    if (model)
        process_model_clear(model);
    free(model);
}

size_t process_model_bytes(const struct process_model *model)
{
    return site_cache_bytes(&model->timed_sites) + site_cache_bytes(&model->other_sites) +
           model->paths.storage.total_bytes + model->space.regions.capacity * sizeof(struct region) +
           frame_set_bytes(&model->fixed_frames) + frame_set_bytes(&model->line_frames) +
           model->methods.allowance.used + listed_names_bytes(&model->listed) +
           loaded_assemblies_bytes(&model->assemblies) + model->inlinees.allowance.used +
           process_model_type_name_bytes(model);
}

const char *process_model_refused_source(const struct process_model *model)
{
    if (model->listed.logs[NAME_LOG_PERF_MAP].error == -ENOSPC)
        return "its perf map";
    if (model->listed.logs[NAME_LOG_JITDUMP].error == -ENOSPC)
        return "its jitdump";
    return model->refused_path && !model->refused_path[0] ? "its JIT code" : model->refused_path;
}

static bool is_generated_code(const struct mapping *mapping)
{
    if (!mapping->inode)
        return strcmp(mapping->path, "[vdso]") != 0;
    /* With W^X the runtime maps one piece of shared memory twice. It maps a jitdump only for perf to notice. */
    return string_after(mapping->path, "/memfd:doublemapper") || string_after(mapping->path, "/dev/zero") ||
           (string_after(path_file_name(mapping->path), "jit-") && strstr(mapping->path, ".dump"));
}

static struct module *hold_module(struct process_model *model, const struct mapping *mapping)
{
    struct module *module = NULL;
    (void)module_open(model->module_cache, model->target, mapping, &module);
    const bool was_open = module && module->references > 1;
    if (mapping->inode && !was_open && !io_has_spare_descriptors(model->module_cache->reserved_descriptors)) {
        model->lacks_descriptors = true;
        module_unref(TAKE(module));
    }
    if (!module)
        return NULL;
    const bool is_held = hash_map_pointer(&model->modules, (uintptr_t)module) != NULL;
    if (!is_held && hash_map_set_pointer(&model->modules, (uintptr_t)module, module) == 0)
        return module;
    module_unref(module);
    return is_held ? module : NULL;
}

static bool find_load_bias(const struct region *region, uint64_t *ret_bias)
{
    const uint64_t middle = region->start + (region->end - region->start) / 2;
    const struct native_image *image = module_native(region->module);
    uint64_t file_address;
    if (!image || !elf_file_code_address(&image->file, region_file_offset(region, middle), &file_address))
        return false;
    *ret_bias = middle - file_address;
    return true;
}

static void look_for_runtime(struct process_model *model, const struct region *region)
{
    struct module *module = region->module;
    if (model->runtime_module || !module || string_ends_with(module->name, ".dll"))
        return;
    const enum runtime_kind kind = module_runtime_kind(module);
    uint64_t bias;
    if (kind == RUNTIME_NONE || !find_load_bias(region, &bias))
        return;
    if (kind == RUNTIME_CORECLR) {
        clr_runtime_init(&model->runtime, model->target, &module->runtime, bias);
        model->runtime_module = module;
        model->assemblies.bundle_name = module->runtime.bundle_offset ? module->name : NULL;
        model->listed.logs[NAME_LOG_PERF_MAP].is_buffered = model->runtime.layout.has_buffered_perf_map;
    } else if (!model->aot_module) {
        model->aot_module = module;
        model->aot_load_bias = bias;
    }
}

void process_model_check_runtime(struct process_model *model)
{
    if (!model->runtime_module)
        return;
    layout_check_run(&model->runtime, &model->assemblies);
    model->listed.can_spare_dynamic_methods = clr_runtime_is_trusted(&model->runtime);
}

int process_model_add_mapping(struct process_model *model, const struct mapping *mapping)
{
    struct region region = {.start = mapping->start, .end = mapping->end, .file_offset = mapping->file_offset};
    if (!is_generated_code(mapping)) {
        uint32_t path;
        if (string_table_intern(&model->paths, mapping->path, &path) < 0)
            return -ENOMEM;
        region.path = string_table_get(&model->paths, path);
        region.module = hold_module(model, mapping);
    }
    const int result = address_space_add(&model->space, &region);
    if (result < 0)
        return result;
    if (result > 0)
        process_model_forget_sites(model);
    model->mapping_count++;
    look_for_runtime(model, &region);
    return 0;
}

void process_model_prepare(struct process_model *model)
{
    process_model_check_runtime(model);
    if (model->runtime_module)
        jit_methods_read_ahead(&model->methods, &model->code_map);
    model->freeable_after_trim = model->methods.freeable_count;
}

void process_model_trim(struct process_model *model)
{
    if (model->timed_sites.by_pc.count >= TIMED_SITES_BEFORE_TRIM)
        site_cache_done(&model->timed_sites);
    const size_t piled_up = model->methods.freeable_count - model->freeable_after_trim +
                            model->listed.entry_frames.by_key.count + model->listed.address_frames.by_key.count;
    if (piled_up < PILE_BEFORE_TRIM)
        return;
    process_model_forget_sites(model);
    inlinees_done(&model->inlinees);
    jit_methods_done(&model->methods);
    listed_names_forget_frames(&model->listed);
    frame_set_done(&model->line_frames);
    process_model_prepare(model);
}

/* Each path is kept once, and there is no telling which are still in use, so those that are move to a new table. */
static void drop_unused_paths(struct process_model *model)
{
    struct string_table used = {0};
    uint32_t id;
    ARRAY_FOREACH(region, &model->space.regions) {
        if (region->path && string_table_intern(&used, region->path, &id) < 0) {
            string_table_done(&used);
            return;
        }
    }
    ARRAY_FOREACH(region, &model->space.regions)
        if (region->path && string_table_intern(&used, region->path, &id) == 0)
            region->path = string_table_get(&used, id);
    string_table_done(&model->paths);
    model->paths = used;
}

/* Those of the regions that were not gone by `time`. The runtime's always counts. */
static int find_used_modules(const struct process_model *model, uint64_t time, struct hash_map *used)
{
    int result = 0;
    if (model->runtime_module)
        result = hash_map_set_pointer(used, (uintptr_t)model->runtime_module, model->runtime_module);
    if (model->aot_module && result == 0)
        result = hash_map_set_pointer(used, (uintptr_t)model->aot_module, model->aot_module);
    ARRAY_FOREACH(region, &model->space.regions)
        if (region->module && !region_is_gone(region, time) && result == 0)
            result = hash_map_set_pointer(used, (uintptr_t)region->module, region->module);
    return result;
}

size_t process_model_note_unmapped(struct process_model *model, const struct address_space *current, uint64_t time)
{
    address_space_note_gone(&model->space, current, time);
    AUTO(hash_map_done) struct hash_map used = {0};
    return find_used_modules(model, time, &used) < 0 ? 0 : model->modules.count - used.count;
}

void process_model_drop_unmapped(struct process_model *model, uint64_t time)
{
    if (address_space_remove_gone(&model->space, time) > 0)
        process_model_forget_sites(model);
    AUTO(hash_map_done) struct hash_map used = {0};
    if (find_used_modules(model, time, &used) < 0 ||
        (used.count == model->modules.count && model->paths.strings.count <= model->space.regions.count))
        return;

    /* These all point into modules or paths. */
    process_model_forget_sites(model);
    frame_set_done(&model->fixed_frames);
    frame_set_done(&model->line_frames);
    loaded_assemblies_done(&model->assemblies);
    model->refused_path = NULL;

    drop_unused_paths(model);
    HASH_MAP_FOREACH(slot, &model->modules)
        if (!hash_map_pointer(&used, slot->key))
            module_unref(slot->pointer);
    hash_map_done(&model->modules);
    model->modules = used;
    used = (struct hash_map){0};
}
