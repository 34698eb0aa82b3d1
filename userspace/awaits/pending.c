#include "userspace/awaits/pending.h"

#include "base/clock.h"
#include "userspace/awaits/page_cache.h"

struct chase_memory {
    const struct link_types *types;
    const struct target *target;
};

#include "bpf/chase.h"

#define MAX_REACHED ((size_t)4 * PENDING_MAX_CHAINS)

CHASE_STEP long chase_read(const struct chase_memory *memory, void *buffer, __u32 size, __u64 address)
{
    if (target_read(memory->target, address, buffer, size) == 0)
        return 0;
    memset(buffer, 0, size);
    return -EFAULT;
}

CHASE_STEP const struct link_type *chase_find_type(const struct chase_memory *memory, __u64 type)
{
    const struct known_link *known = link_types_find(memory->types, type);
    return known ? &known->type : NULL;
}

/* What many chains have in common. */
struct shape {
    const char *awaited, *endpoint;
    bool is_cut;
    size_t link_count;
    struct chain_link links[];
};

struct pending_chain {
    uint64_t innermost;
    const struct shape *shape;
    char trace[CHAIN_TRACE_CHARACTERS + 1], span[CHAIN_SPAN_CHARACTERS + 1];
};

struct looker {
    struct pending_look *look;
    struct await_model *awaits;
    const struct chased_process *process;
    struct chase_memory memory; /* through the cache */
    struct page_cache *cache;
    struct chase chase;
    uint64_t deadline;
    uint64_t resume_at; /* the address at which the deadline has passed, or 0 */
};

/* `chase` is only room to work in. */
static bool is_alive(const struct chase_memory *memory, struct chase *chase, const struct link_type *type,
                     uint64_t object)
{
    if (chase_find_type(memory, chase_load(memory, chase, object)) != type ||
        !chase_is_unfinished(memory, &memory->types->process, chase, type))
        return false;
    if (type->kind == LINK_ASYNC_TASK)
        return chase_word(memory, chase,
                          object + type->async_task.continuations); /* it has them only while suspended */
    return type->flags & BOX_HAS_STATE && chase_state(memory, chase, type) >= CHASE_STATE_RUNNING;
}

/* For the object that is loaded. The compiler clears an awaiter once it has been used, so only the present one has an
 * object. */
static const char *find_awaited(struct looker *looker, const struct known_link *known, uint64_t object,
                                uint64_t *ret_awaited)
{
    const struct chase_memory *memory = &looker->memory;
    const char *word = NULL;
    if (known->type.kind == LINK_ASYNC_TASK) {
        *ret_awaited = chase_word(memory, &looker->chase, object + known->type.async_task.continuations);
        word = awaited_describe(&looker->look->awaited, memory->types, memory->target, ret_awaited);
        return word ? word : AWAITED_UNKNOWN;
    }
    const uint64_t machine = chase_machine(memory, &looker->chase, &known->type);
    if (chase_state(memory, &looker->chase, &known->type) == CHASE_STATE_RUNNING)
        return AWAITED_NOTHING;
    for (size_t i = 0; i < known->awaiter_count && !word; i++) {
        *ret_awaited = chase_word(memory, &looker->chase, machine + known->awaiters[i]);
        word = awaited_describe(&looker->look->awaited, memory->types, memory->target, ret_awaited);
    }
    if (word)
        return word;
    return known->may_yield ? AWAITED_POOL : AWAITED_UNKNOWN;
}

/* Most boxes await another, whose chain has them. Telling that early spares following each chain from each link. */
static bool is_reached_from(struct looker *looker, uint64_t awaited, uint64_t object)
{
    const struct chase_memory *memory = &looker->memory;
    const struct link_type *type = chase_find_object(memory, awaited);
    return type && type->kind == LINK_BOX && !(type->flags & BOX_IS_POOLED) &&
           is_alive(memory, &looker->chase, type, awaited) &&
           chase_word(memory, &looker->chase, awaited + looker->process->task_next) == object;
}

static void follow_chain(struct looker *looker, uint64_t innermost)
{
    const struct chase_memory *memory = &looker->memory;
    struct hash_map *reached = &looker->look->reached;
    struct chase *chase = &looker->chase;
    chase_begin(chase);
    chase->object = innermost;
    for (unsigned hops = 0; hops < CHAIN_MAX_HOPS && !chase_hop(memory, looker->process, chase); hops++) {
        if (!chase->object || chase->object == innermost)
            continue;
        looker->look->has_overflowed |=
            reached->count >= MAX_REACHED || hash_map_set_number(reached, chase->object, 1) < 0;
    }
    chase->record.is_cut |= chase->object || chase->continuation;
    for (uint32_t step = 0; step < CHASE_SEARCH_STEPS; step++)
        if (chase_search_connection(memory, looker->process, chase))
            break;
    if (chase_read_route(memory, looker->process, chase->connection, &chase->record, ROUTE_BY_CHAIN))
        chase_read_ids(memory, looker->process, chase_request_activity(memory, looker->process, chase->connection),
                       &chase->record);
}

static const struct shape *find_shape(struct pending_look *look, const struct sample_chain *chain, const char *awaited)
{
    const char *endpoint = chain->endpoints[ROUTE_BY_CHAIN];
    const size_t link_bytes = chain->link_count * sizeof(*chain->links);
    uint64_t key = hash_bytes(chain->links, link_bytes, (uintptr_t)awaited ^ chain->is_cut);
    key = endpoint ? hash_bytes(endpoint, strlen(endpoint), key) : key;
    struct shape *shape = hash_map_pointer(&look->shapes, key);
    if (shape || look->storage.total_bytes > PENDING_MAX_SHAPE_BYTES)
        return shape;
    shape = arena_alloc(&look->storage, sizeof(*shape) + link_bytes);
    if (!shape || (endpoint && !(endpoint = arena_copy(&look->storage, endpoint, strlen(endpoint)))))
        return NULL;
    *shape = (struct shape){awaited, endpoint, chain->is_cut, chain->link_count};
    memcpy(shape->links, chain->links, link_bytes);
    return hash_map_set_pointer(&look->shapes, key, shape) < 0 ? NULL : shape;
}

static void take_alive(struct looker *looker, const struct known_link *known, uint64_t object)
{
    struct pending_look *look = looker->look;
    uint64_t awaited_object = 0;
    const char *awaited = find_awaited(looker, known, object, &awaited_object);
    if (hash_map_number(&look->reached, object) || is_reached_from(looker, awaited_object, object))
        return;
    follow_chain(looker, object);
    /* If the innermost method has still not finished, none that awaits it had when it was read. */
    const struct chase_memory fresh = {looker->memory.types, &looker->awaits->target};
    if (!is_alive(&fresh, &looker->chase, &known->type, object))
        return;
    if (chase_is_heap_moving(&fresh, looker->process)) {
        look->is_held_up = look->pause_count < PENDING_MAX_PAUSES;
        look->was_disturbed |= !look->is_held_up;
        return;
    }
    const struct sample_chain *chain = await_model_read_chain(looker->awaits, &looker->chase.record, look->time);
    if (!chain || chain->link_count == 0)
        return;
    struct pending_chain added = {object, .shape = find_shape(look, chain, awaited)};
    if (chain->trace) {
        memcpy(added.trace, chain->trace, sizeof(added.trace));
        memcpy(added.span, chain->span, sizeof(added.span));
    }
    look->has_overflowed |=
        !added.shape || look->chains.count >= PENDING_MAX_CHAINS || ARRAY_PUSH(&look->chains, added) < 0;
}

static void take_run(void *context, uint64_t address, struct cursor bytes)
{
    struct looker *looker = context;
    const struct chased_process *process = looker->process;
    const struct link_types *types = looker->memory.types;
    page_cache_reset(looker->cache, &looker->awaits->target, address, bytes);
    const uint64_t *words = (const uint64_t *)bytes.at;
    const uint64_t type_span = types->highest_box - types->lowest_box + OBJECT_TYPE_FLAGS;
    for (size_t i = 0; i < bytes.left / sizeof(*words) && !looker->resume_at; i++) {
        if (words[i] - types->lowest_box > type_span || !chase_passes_filter(process, chase_type_in(words[i])))
            continue;
        const uint64_t object = address + i * sizeof(*words);
        const struct known_link *known = link_types_find(types, chase_type_in(words[i]));
        if (!known || (known->type.kind != LINK_BOX && known->type.kind != LINK_ASYNC_TASK) ||
            !is_alive(&looker->memory, &looker->chase, &known->type, object))
            continue;
        take_alive(looker, known, object);
        if (looker->look->is_held_up)
            looker->resume_at = object;
        else if (clock_now() >= looker->deadline || looker->look->has_overflowed)
            looker->resume_at = object + sizeof(*words);
    }
}

static void list_range(void *context, const struct mapping *mapping)
{
    const struct looker *looker = context;
    if (!mapping->inode && mapping->start - looker->process->heap_start < looker->process->heap_size)
        (void)ARRAY_PUSH(&looker->look->left, (struct memory_range){mapping->start, mapping->end});
}

static void forget_chains(struct pending_look *look)
{
    look->left.count = look->chains.count = 0;
    hash_map_done(&look->reached);
    hash_map_done(&look->shapes);
    arena_done(&look->storage);
    look->read_bytes = look->swapped_bytes = look->pause_count = 0;
    look->is_under_way = look->is_held_up = look->has_overflowed = look->was_disturbed = false;
}

static int begin(struct looker *looker)
{
    forget_chains(looker->look);
    if (await_model_obstacle(looker->awaits))
        return -ENOTSUP;
    if (!looker->process->task_next)
        return -EAGAIN;
    looker->look->time = clock_now();
    return live_process_list_writable(looker->awaits->process, list_range, looker);
}

static void drop_reached(struct pending_look *look)
{
    size_t kept = 0;
    ARRAY_FOREACH(chain, &look->chains)
        if (!hash_map_number(&look->reached, chain->innermost))
            look->chains.items[kept++] = *chain;
    look->chains.count = kept;
    hash_map_done(&look->reached);
}

static bool is_still_held_up(struct pending_look *look, const struct await_model *awaits)
{
    const struct chase_memory memory = {&awaits->types, &awaits->target};
    return look->is_held_up && ++look->pause_count < PENDING_MAX_PAUSES &&
           chase_is_heap_moving(&memory, &awaits->types.process);
}

int pending_look_run(struct pending_look *look, struct await_model *awaits, uint64_t deadline)
{
    look->is_held_up = is_still_held_up(look, awaits);
    if (look->is_held_up)
        return 1;
    AUTO_FREE struct page_cache *cache = malloc(sizeof(*cache));
    if (!cache)
        return -ENOMEM;
    struct looker looker = {
        look, awaits, &awaits->types.process, {&awaits->types, &cache->target}, cache, .deadline = deadline};
    AUTO(resident_memory_close) struct resident_memory memory = RESIDENT_MEMORY_CLOSED;
    int result = look->is_under_way ? 0 : begin(&looker);
    if (result == 0)
        result = resident_memory_open(&memory, awaits->process);
    look->is_under_way = result == 0;
    while (result == 0 && look->left.count > 0 && !look->has_overflowed) {
        struct memory_range *range = &look->left.items[look->left.count - 1];
        resident_memory_visit(&memory, range, 0, take_run, &looker);
        range->start = looker.resume_at ? looker.resume_at : range->start;
        look->left.count -= range->start >= range->end;
        result = looker.resume_at || clock_now() >= deadline;
    }
    look->read_bytes += memory.read_bytes;
    look->swapped_bytes += memory.swapped_bytes;
    if (result < 0 || (look->left.count > 0 && !look->has_overflowed))
        return result;
    look->is_under_way = false;
    drop_reached(look);
    return 0;
}

static void swap(struct pending_look *one, struct pending_look *other)
{
    const struct pending_look kept = *one;
    *one = *other;
    *other = kept;
}

static int run_with_pauses(struct pending_look *look, struct await_model *awaits, uint64_t deadline)
{
    int result;
    while ((result = pending_look_run(look, awaits, deadline)) > 0 && look->is_held_up && clock_now() < deadline)
        clock_pause(PENDING_PAUSE);
    return result;
}

/* A look during a collection misses what is being moved, so of looks that differ the middle one counts. */
int pending_look_steadily(struct pending_look *look, struct await_model *awaits, uint64_t deadline)
{
    const int result = run_with_pauses(look, awaits, deadline);
    if (result != 0)
        return result < 0 ? result : -ETIMEDOUT;
    AUTO(pending_look_done) struct pending_look second = {0};
    AUTO(pending_look_done) struct pending_look third = {0};
    if (run_with_pauses(&second, awaits, deadline) != 0 || second.chains.count == look->chains.count)
        return 0;
    if (second.chains.count > look->chains.count)
        swap(look, &second);
    if (run_with_pauses(&third, awaits, deadline) == 0 && third.chains.count < look->chains.count)
        swap(look, third.chains.count > second.chains.count ? &third : &second);
    return 0;
}

void pending_look_visit(const struct pending_look *look, pending_handler_fn *handle, void *context)
{
    ARRAY_FOREACH(pending, &look->chains) {
        const struct shape *shape = pending->shape;
        const struct sample_chain chain = {
            .links = shape->links,
            .link_count = shape->link_count,
            .is_cut = shape->is_cut,
            .endpoints[ROUTE_BY_CHAIN] = shape->endpoint,
            .trace = pending->trace[0] ? pending->trace : NULL,
            .span = pending->span[0] ? pending->span : NULL,
        };
        handle(context, &(struct sample){SAMPLE_PENDING, .time = look->time, .thread_name = "", .count = 1,
                                         .chain = &chain, .type = shape->awaited});
    }
}

void pending_look_done(struct pending_look *look)
{
    forget_chains(look);
    ARRAY_DONE(&look->left);
    ARRAY_DONE(&look->chains);
    awaited_cache_done(&look->awaited);
}
