#include "symbolizer/process_view.h"

#include "base/io.h"
#include "symbolizer/site.h"

#define INTERRUPTED_KEY_BIT ((uint64_t)1 << 63)
#define MAX_CACHED_SITES 500000
#define PILE_BEFORE_TRIM 500
/* The runtime has several times this much code, which spares most libraries the search for its export. */
#define MIN_RUNTIME_CODE_BYTES (2 * MIB)

struct site_search {
    struct process_view *view;
    const struct thread_state *thread;
    struct unwind_site settled;
    uint64_t memory_at_start; /* of all allowances */
    bool has_stopped;
};

static void init(struct process_view *view, const struct target *target, struct module_cache *module_cache)
{
    *view = (struct process_view){.target = target, .module_cache = module_cache};
    view->code_map.runtime = &view->runtime;
    view->assemblies = (struct loaded_assemblies){.runtime = &view->runtime, .space = &view->space};
    listed_names_init(&view->listed);
    view->methods = (struct jit_methods){.assemblies = &view->assemblies, .listed = &view->listed};
}

int process_view_new(const struct target *target, struct module_cache *module_cache, struct process_view **ret_view)
{
    *ret_view = malloc(sizeof(**ret_view));
    if (!*ret_view)
        return -ENOMEM;
    init(*ret_view, target, module_cache);
    return 0;
}

static void forget_sites(struct process_view *view)
{
    hash_map_done(&view->site_by_pc);
    arena_done(&view->sites);
}

void process_view_clear(struct process_view *view)
{
    forget_sites(view);
    frame_set_done(&view->fixed_frames);
    frame_set_done(&view->line_frames);
    jit_methods_done(&view->methods);
    listed_names_done(&view->listed);
    loaded_assemblies_done(&view->assemblies);
    clr_code_map_done(&view->code_map);
    address_space_done(&view->space);
    string_table_done(&view->paths);
    HASH_MAP_FOREACH(slot, &view->modules)
        module_unref(slot->pointer);
    hash_map_done(&view->modules);
    init(view, view->target, view->module_cache);
}

void process_view_free(struct process_view *view)
{
    if (view)
        process_view_clear(view);
    free(view);
}

size_t process_view_bytes(const struct process_view *view)
{
    return hash_map_bytes(&view->site_by_pc) + view->sites.total_bytes + view->paths.storage.total_bytes +
           view->space.regions.capacity * sizeof(struct region) + frame_set_bytes(&view->fixed_frames) +
           frame_set_bytes(&view->line_frames) + view->methods.allowance.used + listed_names_bytes(&view->listed) +
           loaded_assemblies_bytes(&view->assemblies);
}

const char *process_view_refused_source(const struct process_view *view)
{
    if (view->listed.logs[NAME_LOG_PERF_MAP].error == -ENOSPC)
        return "its perf map";
    if (view->listed.logs[NAME_LOG_JITDUMP].error == -ENOSPC)
        return "its jitdump";
    return view->refused_path && !view->refused_path[0] ? "its JIT code" : view->refused_path;
}

static bool is_generated_code(const struct mapping *mapping)
{
    if (!mapping->inode)
        return strcmp(mapping->path, "[vdso]") != 0;
    /* With W^X the runtime maps one piece of shared memory twice. It maps a jitdump only for perf to notice. */
    return string_after(mapping->path, "/memfd:doublemapper") || string_after(mapping->path, "/dev/zero") ||
           (string_after(path_file_name(mapping->path), "jit-") && strstr(mapping->path, ".dump"));
}

static struct module *hold_module(struct process_view *view, const struct mapping *mapping)
{
    struct module *module = NULL;
    (void)module_open(view->module_cache, view->target, mapping, &module);
    const bool was_open = module && module->references > 1;
    if (mapping->inode && !was_open && !io_has_spare_descriptors(view->module_cache->reserved_descriptors)) {
        view->lacks_descriptors = true;
        module_unref(TAKE(module));
    }
    if (!module)
        return NULL;
    const bool is_held = hash_map_pointer(&view->modules, (uintptr_t)module) != NULL;
    if (!is_held && hash_map_set_pointer(&view->modules, (uintptr_t)module, module) == 0)
        return module;
    module_unref(module);
    return is_held ? module : NULL;
}

static void look_for_runtime(struct process_view *view, const struct region *region)
{
    if (view->runtime_module || !region->module || region->module->identity.size < MIN_RUNTIME_CODE_BYTES)
        return;
    const struct clr_file *file = module_runtime(region->module);
    const uint64_t middle = region->start + (region->end - region->start) / 2;
    uint64_t file_address;
    const struct native_image *image = file ? module_native(region->module) : NULL;
    if (image && elf_file_code_address(&image->file, region_file_offset(region, middle), &file_address)) {
        clr_runtime_init(&view->runtime, view->target, file, middle - file_address);
        view->runtime_module = region->module;
        view->listed.can_spare_dynamic_methods = view->runtime.is_known_version;
    }
}

int process_view_add_mapping(struct process_view *view, const struct mapping *mapping)
{
    struct region region = {.start = mapping->start, .end = mapping->end, .file_offset = mapping->file_offset};
    if (!is_generated_code(mapping)) {
        uint32_t path;
        if (string_table_intern(&view->paths, mapping->path, &path) < 0)
            return -ENOMEM;
        region.path = string_table_get(&view->paths, path);
        region.module = hold_module(view, mapping);
    }
    const int result = address_space_add(&view->space, &region);
    if (result < 0)
        return result;
    if (result > 0)
        forget_sites(view);
    view->mapping_count++;
    look_for_runtime(view, &region);
    return 0;
}

void process_view_prepare(struct process_view *view)
{
    if (view->runtime_module)
        jit_methods_read_ahead(&view->methods, &view->code_map);
    view->freeable_after_trim = view->methods.freeable_count;
}

void process_view_trim(struct process_view *view)
{
    const size_t piled_up = view->methods.freeable_count - view->freeable_after_trim +
                            view->listed.entry_frames.by_key.count + view->listed.address_frames.by_key.count;
    if (piled_up < PILE_BEFORE_TRIM)
        return;
    forget_sites(view);
    jit_methods_done(&view->methods);
    listed_names_forget_frames(&view->listed);
    frame_set_done(&view->line_frames);
    process_view_prepare(view);
}

/* Each path is kept once, and there is no telling which are still in use, so those that are move to a new table. */
static void drop_unused_paths(struct process_view *view)
{
    struct string_table used = {0};
    uint32_t id;
    ARRAY_FOREACH(region, &view->space.regions) {
        if (region->path && string_table_intern(&used, region->path, &id) < 0) {
            string_table_done(&used);
            return;
        }
    }
    ARRAY_FOREACH(region, &view->space.regions)
        if (region->path && string_table_intern(&used, region->path, &id) == 0)
            region->path = string_table_get(&used, id);
    string_table_done(&view->paths);
    view->paths = used;
}

/* Those of the regions that were not gone by `time`. The runtime's always counts. */
static int find_used_modules(const struct process_view *view, uint64_t time, struct hash_map *used)
{
    int result = 0;
    if (view->runtime_module)
        result = hash_map_set_pointer(used, (uintptr_t)view->runtime_module, (void *)view->runtime_module);
    ARRAY_FOREACH(region, &view->space.regions)
        if (region->module && !region_is_gone(region, time) && result == 0)
            result = hash_map_set_pointer(used, (uintptr_t)region->module, region->module);
    return result;
}

size_t process_view_note_unmapped(struct process_view *view, const struct address_space *current, uint64_t time)
{
    address_space_note_gone(&view->space, current, time);
    AUTO(hash_map_done) struct hash_map used = {0};
    return find_used_modules(view, time, &used) < 0 ? 0 : view->modules.count - used.count;
}

void process_view_drop_unmapped(struct process_view *view, uint64_t time)
{
    if (address_space_remove_gone(&view->space, time) > 0)
        forget_sites(view);
    AUTO(hash_map_done) struct hash_map used = {0};
    if (find_used_modules(view, time, &used) < 0 ||
        (used.count == view->modules.count && view->paths.strings.count <= view->space.regions.count))
        return;

    /* These all point into modules or paths. */
    forget_sites(view);
    frame_set_done(&view->fixed_frames);
    frame_set_done(&view->line_frames);
    loaded_assemblies_done(&view->assemblies);
    view->refused_path = NULL;

    drop_unused_paths(view);
    HASH_MAP_FOREACH(slot, &view->modules)
        if (!hash_map_pointer(&used, slot->key))
            module_unref(slot->pointer);
    hash_map_done(&view->modules);
    view->modules = used;
    used = (struct hash_map){0};
}

/* Changes whenever something is learnt that could improve on a provisional site. */
static uint32_t knowledge(const struct process_view *view)
{
    return view->mapping_count + (uint32_t)listed_names_count(&view->listed);
}

static bool is_valid(struct process_view *view, const struct site *site, uint64_t time)
{
    if (site->life == SITE_PROVISIONAL)
        return site->knowledge == knowledge(view);
    return site->life == SITE_LASTING || (site->method && jit_methods_is_current(&view->methods, site->method, time));
}

static struct site *cached_site(struct site_search *search, uint64_t pc, bool is_interrupted)
{
    struct process_view *view = search->view;
    const struct thread_state *thread = search->thread;
    if (pc & INTERRUPTED_KEY_BIT)
        return NULL;
    const uint64_t key = pc | (is_interrupted ? INTERRUPTED_KEY_BIT : 0);
    struct site *site = hash_map_pointer(&view->site_by_pc, key);
    if (site && is_valid(view, site, thread->time))
        return site;

    /* One stack may lead through any number of huge files. The next sample reads on from here. */
    search->has_stopped = allowance_has_surged(search->memory_at_start);
    struct site found;
    if (search->has_stopped || !site_find(view, thread, pc, is_interrupted, &found))
        return NULL;
    if (!site)
        site = arena_alloc(&view->sites, sizeof(*site));
    if (!site || hash_map_set_pointer(&view->site_by_pc, key, site) < 0)
        return NULL;
    *site = found;
    site->knowledge = knowledge(view);
    return site;
}

__attribute__((noinline)) static const struct unwind_site *find_any_site(struct site_search *search, uint64_t pc,
                                                                         bool is_interrupted)
{
    const struct site *site = cached_site(search, pc, is_interrupted);
    if (!site || site->life != SITE_FREEABLE)
        return site ? &site->unwind : NULL;

    search->settled = site->unwind;
    search->settled.frame =
        jit_methods_settle(&search->view->methods, site->method, pc - !is_interrupted, search->thread->time);
    if (!site->method || search->settled.frame != &site->method->frame) {
        search->settled.is_guess = true;
        search->settled.line_frame = NULL;
        search->settled.arrival = ARRIVAL_UNKNOWN; /* the code that was read may be another method's */
    }
    return search->settled.frame ? &search->settled : NULL;
}

/* Nearly every frame is a return address that is known for good. */
static const struct unwind_site *find_site(void *context, uint64_t pc, bool is_interrupted)
{
    struct site_search *search = context;
    const struct site *site =
        is_interrupted || pc & INTERRUPTED_KEY_BIT ? NULL : hash_map_pointer(&search->view->site_by_pc, pc);
    return site && site->life == SITE_LASTING ? &site->unwind : find_any_site(search, pc, is_interrupted);
}

/* Only between stacks, as a walk holds on to sites. */
static void limit_sites(struct process_view *view)
{
    if (view->site_by_pc.count > MAX_CACHED_SITES)
        forget_sites(view);
}

void process_view_walk(struct process_view *view, const struct thread_state *thread, struct walk *walk)
{
    limit_sites(view);
    struct site_search search = {.view = view, .thread = thread, .memory_at_start = allowance_total()};
    walker_run(thread, find_site, &search, walk);
    if (search.has_stopped)
        walk->cut = CUT_BY_BUDGET;
}

void process_view_name_addresses(struct process_view *view, uint64_t time, struct cursor addresses, struct walk *walk)
{
    limit_sites(view);
    struct site_search search = {
        .view = view, .thread = &(struct thread_state){.time = time}, .memory_at_start = allowance_total()};
    const struct frame *funclet_of = NULL;
    walk->frames.count = 0;
    walk->cut = CUT_NONE;
    walk->is_inexact = false;
    while (addresses.left >= sizeof(uint64_t) && !walk->cut) {
        const struct unwind_site *site = find_site(&search, cursor_u64(&addresses), false);
        if (!site || walk_add(walk, site, &funclet_of) < 0)
            walk->cut = CUT_UNKNOWN_CODE;
    }
}
