#include "symbolizer/process_walk.h"

#include "symbolizer/site.h"

#define INTERRUPTED_KEY_BIT ((uint64_t)1 << 63)
#define MAX_CACHED_SITES 500000

struct site_search {
    struct process_model *model;
    const struct thread_state *thread;
    struct unwind_site settled;
    uint64_t memory_at_start; /* of all allowances */
    uint64_t highest_code_address;
    bool has_stopped;
};

/* Changes whenever something is learnt that could improve on a provisional site. */
static uint32_t knowledge(const struct process_model *model)
{
    return model->mapping_count + (uint32_t)listed_names_count(&model->listed);
}

static bool is_valid(struct process_model *model, const struct site *site, uint64_t time)
{
    if (site->life == SITE_PROVISIONAL)
        return site->knowledge == knowledge(model);
    return site->life == SITE_LASTING || (site->method && jit_methods_is_current(&model->methods, site->method, time));
}

static struct site *cached_site(struct site_search *search, uint64_t pc, bool is_interrupted)
{
    struct process_model *model = search->model;
    const struct thread_state *thread = search->thread;
    if (pc & INTERRUPTED_KEY_BIT)
        return NULL;
    struct site_cache *cache = process_model_sites(model, site_is_timed(thread, pc, is_interrupted));
    const uint64_t key = pc | (is_interrupted ? INTERRUPTED_KEY_BIT : 0);
    struct site *site = hash_map_pointer(&cache->by_pc, key);
    if (site && is_valid(model, site, thread->time))
        return site;

    /* One stack may lead through any number of huge files. The next sample reads on from here. */
    search->has_stopped = allowance_has_surged(search->memory_at_start);
    struct site found;
    if (search->has_stopped || !site_find(model, thread, pc, is_interrupted, &found))
        return NULL;
    if (!site)
        site = arena_alloc(&cache->storage, sizeof(*site));
    if (!site || hash_map_set_pointer(&cache->by_pc, key, site) < 0)
        return NULL;
    *site = found;
    site->knowledge = knowledge(model);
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
        jit_methods_settle(&search->model->methods, site->method, pc - !is_interrupted, search->thread->time);
    if (!site->method || search->settled.frame != &site->method->frame) {
        search->settled.is_guess = true;
        search->settled.line_frame = NULL;
        search->settled.inlining = NULL;
        search->settled.is_generated = site->unwind.is_hidden; /* its caller may yet bear that out */
        search->settled.is_hidden = search->settled.is_thunk = false;
        search->settled.arrival = ARRIVAL_UNKNOWN; /* the code that was read may be another method's */
    }
    return search->settled.frame ? &search->settled : NULL;
}

/* Nearly every frame is a return address that is known for good. */
static const struct unwind_site *find_site(void *context, uint64_t pc, bool is_interrupted)
{
    struct site_search *search = context;
    pc = architecture_strip_signature(pc, search->highest_code_address);
    const struct site *site =
        is_interrupted || pc & INTERRUPTED_KEY_BIT ? NULL : hash_map_pointer(&search->model->other_sites.by_pc, pc);
    return site && site->life == SITE_LASTING ? &site->unwind : find_any_site(search, pc, is_interrupted);
}

static size_t count_entries(const struct site_cache *cache)
{
    return cache->by_pc.count + cache->inlined_frames.count;
}

static struct site_search begin_search(struct process_model *model, const struct thread_state *thread)
{
    /* Only between stacks, as a walk holds on to sites. */
    if (count_entries(&model->timed_sites) + count_entries(&model->other_sites) > MAX_CACHED_SITES)
        process_model_forget_sites(model);
    const size_t count = model->space.regions.count;
    return (struct site_search){.model = model,
                                .thread = thread,
                                .memory_at_start = allowance_total(),
                                .highest_code_address = count > 0 ? model->space.regions.items[count - 1].end - 1 : 0};
}

void process_walk_copy(struct process_model *model, const struct thread_state *thread, struct walk *walk)
{
    struct site_search search = begin_search(model, thread);
    walker_run(thread, find_site, &search, walk);
    if (search.has_stopped)
        walk->cut = CUT_BY_BUDGET;
}

void process_walk_addresses(struct process_model *model, uint64_t time, struct cursor addresses, struct walk *walk)
{
    const struct thread_state thread = {.time = time};
    struct site_search search = begin_search(model, &thread);
    struct walk_callee callee = {0};
    walk->frames.count = 0;
    walk->cut = CUT_NONE;
    walk->is_inexact = false;
    while (addresses.left >= sizeof(uint64_t) && !walk->cut) {
        const struct unwind_site *site = find_site(&search, cursor_u64(&addresses), false);
        if (!site || walk_add(walk, site, &callee) < 0)
            walk->cut = CUT_UNKNOWN_CODE;
    }
}

struct frame *process_walk_resume_point(struct process_model *model, uint64_t time, uint64_t address)
{
    const struct thread_state thread = {.time = time};
    struct site_search search = begin_search(model, &thread);
    const struct unwind_site *site = find_site(&search, address, true);
    if (!site)
        return NULL;
    return site->line_frame ? site->line_frame : site->frame;
}
