/* At a sample: finds what the thread has resumed, follows its awaiters, and reads its request. This cannot be left to
 * user space, as completing a task overwrites the link to its awaiter within a millisecond.
 *
 * Each loop is a bpf_loop() whose state is in a map, so that the verifier goes through its body once. */
#pragma once

#include "bpf/sampled.h"

struct chase_memory {
    struct sampled thread;
};

#include "bpf/chase.h"

#define SCAN_CHUNK_WORDS 64
#define SCAN_MAX_STEPS 1024 /* each reads a chunk of the stack, or what a word of it points to */
#define SCAN_SEEN_WORDS 64
#define WINDOW_WORDS (CHAIN_MAX_MACHINE_OFFSET / 8 + 1)
#define MAX_LOCALS 16
#define MAX_ACTIVITY_DEPTH 16
#define MET_CONNECTIONS 3
#define STATICS_ARE_DIRECT 2 /* in the top byte of an index */
#define STATICS_HEADER_BYTES 16

struct thread_chase {
    struct chase chase;
    __u64 scan_start, scan_end;
    __u64 chunk_end, candidates; /* a bit for each word of the chunk that is yet to be looked at */
    __u64 chunk[SCAN_CHUNK_WORDS];
    __u64 seen[SCAN_SEEN_WORDS];
    __u64 window[WINDOW_WORDS];
    __u64 connection_slot, rival; /* where the stack's connection was last seen, and the one before it */
    __u64 locals, local_stride, activity, root_activity, owner;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, RECORD_MAX_WATCHED);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, __u32);
    __type(value, struct chased_process);
} chased SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, CHAIN_MAX_TYPES);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, struct link_key);
    __type(value, struct link_type);
} link_types SEC(".maps");

/* The timer has one, and the thread iterator, which it may interrupt, the other. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 2);
    __type(key, __u32);
    __type(value, struct thread_chase);
} chases SEC(".maps");

CHASE_STEP long chase_read(const struct chase_memory *memory, void *buffer, __u32 size, __u64 address)
{
    return read_user(&memory->thread, buffer, size, address);
}

CHASE_STEP const struct link_type *chase_find_type(const struct chase_memory *memory, __u64 type)
{
    const struct link_key key = {type, memory->thread.pid};
    return bpf_map_lookup_elem(&link_types, &key);
}

struct chase_loop {
    struct task_struct *task;
    struct chased_process *process;
    struct thread_chase *work;
    __u64 pid;
};

/* Makes a body for bpf_loop() of `step`, once for each way to read memory. */
#define CHASE_LOOP_BODY(step)                                                                                          \
    static long step##_current(__u32 index, const struct chase_loop *loop)                                             \
    {                                                                                                                  \
        return step(&(struct chase_memory){{.is_current = true, .pid = loop->pid}}, loop->process, loop->work, index); \
    }                                                                                                                  \
    static long step##_waiting(__u32 index, const struct chase_loop *loop)                                             \
    {                                                                                                                  \
        return step(&(struct chase_memory){{loop->task, .pid = loop->pid}}, loop->process, loop->work, index);         \
    }
#define CHASE_LOOP(memory, count, step, loop)                                                                          \
    ((memory)->thread.is_current ? bpf_loop(count, step##_current, loop, 0) : bpf_loop(count, step##_waiting, loop, 0))

CHASE_STEP bool is_running(const struct chase_memory *memory, const struct chased_process *process, struct chase *chase,
                           const struct link_type *type, __u64 box)
{
    (void)chase_load(memory, chase, box);
    return type->flags & BOX_HAS_STATE && chase_state(memory, chase, type) == CHASE_STATE_RUNNING &&
           chase_is_unfinished(memory, process, chase, type);
}

CHASE_STEP bool take_root(struct chase *chase, enum chain_root root, __u64 word, __u64 object)
{
    chase->record.root_word = word;
    chase->record.root = root;
    chase->object = object;
    return true;
}

/* A method may hold the box of a child that runs elsewhere, but only its own has a pointer into the box. */
CHASE_STEP bool is_running_machine(const struct chase_memory *memory, const struct chased_process *process,
                                   struct thread_chase *work, __u64 pointer)
{
    __u64 address = 0;
    __u64 back = CHAIN_MIN_MACHINE_OFFSET;
    for (; back <= CHAIN_MAX_MACHINE_OFFSET; back += sizeof(__u64)) {
        address = work->window[WINDOW_WORDS - 1 - back / sizeof(__u64)];
        if (address - (1ULL << 24) < 1ULL << 48 && address - process->heap_start >= process->heap_size)
            break; /* the first word that can be a type */
    }
    address = chase_type_in(address);
    const struct link_type *type = chase_passes_filter(process, address) ? chase_find_type(memory, address) : NULL;
    if (!type || type->kind != LINK_BOX || type->flags & BOX_HOLDS_POINTER || type->box.machine != back)
        return false;
    const __u64 box = pointer - type->box.machine;
    return is_running(memory, process, &work->chase, type, box) && take_root(&work->chase, ROOT_BOX, pointer, box);
}

/* Likewise, only the code that runs a task has a pointer to the thread's variable for the current task. */
CHASE_STEP bool is_running_task(const struct chase_memory *memory, const struct chased_process *process,
                                struct thread_chase *work, __u64 pointer, __u64 task)
{
    const struct link_type *type = chase_find_object(memory, task);
    const __s32 wanted = CHASE_TASK_INVOKED | CHASE_TASK_COMPLETE;
    return type && type->kind == LINK_TASK &&
           (chase_number(memory, task + process->task_flags) & wanted) == CHASE_TASK_INVOKED &&
           take_root(&work->chase, ROOT_TASK, pointer, task);
}

CHASE_STEP void note_connection(struct thread_chase *work, __u64 connection)
{
    struct chain_record *record = &work->chase.record;
    work->rival = record->stack_connection;
    record->rival_slot = work->connection_slot;
    record->stack_connection = connection;
}

CHASE_STEP bool is_running_box(const struct chase_memory *memory, const struct chased_process *process,
                               struct thread_chase *work, __u64 object)
{
    const __u64 address = chase_type_in(work->window[WINDOW_WORDS - 1]);
    const struct link_type *type = chase_passes_filter(process, address) ? chase_find_type(memory, address) : NULL;
    if (type && type->kind == LINK_CONNECTION && chase_place_of_connection(memory, process, object) == object)
        note_connection(work, object);
    return type && type->kind == LINK_BOX &&
           (type->flags & BOX_HOLDS_POINTER || type->box.machine > CHAIN_MAX_MACHINE_OFFSET) &&
           is_running(memory, process, &work->chase, type, object) &&
           take_root(&work->chase, ROOT_BOX, chase_machine(memory, &work->chase, type), object);
}

CHASE_STEP bool is_root(const struct chase_memory *memory, const struct chased_process *process,
                        struct thread_chase *work, __u64 pointer)
{
    /* The page before the first object of a region may never have been touched. */
    if (chase_read(memory, work->window, sizeof(work->window), pointer - CHAIN_MAX_MACHINE_OFFSET) != 0)
        work->window[WINDOW_WORDS - 1] = chase_follow(memory, pointer, 0);
    const __u64 first_word = work->window[WINDOW_WORDS - 1];
    return is_running_machine(memory, process, work, pointer) ||
           (chase_is_in_heap(process, first_word) ? is_running_task(memory, process, work, pointer, first_word)
                                                  : is_running_box(memory, process, work, pointer));
}

/* A call costs more than the arithmetic for a whole chunk, and a branch for each word would burden the verifier. */
CHASE_STEP void read_chunk(const struct chase_memory *memory, const struct chased_process *process,
                           struct thread_chase *work)
{
    chase_read(memory, work->chunk, sizeof(work->chunk), work->chunk_end);
    work->chunk_end += sizeof(work->chunk);
    const __u64 start = process->heap_start;
    const __u64 size = process->heap_size;
    __u64 candidates = 0;
#pragma unroll
    for (unsigned index = 0; index < SCAN_CHUNK_WORDS; index++) {
        const __u64 offset = work->chunk[index] - start;
        candidates = candidates >> 1 | ((offset - size) & ~offset & 1ULL << 63);
        barrier_var(candidates);
    }
    work->candidates = candidates;
}

CHASE_STEP __u64 count_bits(__u64 bits)
{
    bits -= bits >> 1 & 0x5555555555555555U;
    bits = (bits & 0x3333333333333333U) + (bits >> 2 & 0x3333333333333333U);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fU) * 0x0101010101010101U >> 56;
}

/* All that is looked for is live in a handler of exceptions, and so is on the stack, not just in a register. */
CHASE_STEP long scan_word(const struct chase_memory *memory, const struct chased_process *process,
                          struct thread_chase *work, __u32 step)
{
    (void)step;
    const __u64 candidates = work->candidates;
    if (!candidates) {
        work->chase.record.scanned_to = work->chunk_end;
        if (work->chunk_end >= work->scan_end)
            return true;
        read_chunk(memory, process, work);
        return false;
    }
    work->candidates = candidates & (candidates - 1);
    __u64 index = count_bits(~candidates & (candidates - 1));
    barrier_var(index);
    const __u64 slot = work->chunk_end - sizeof(work->chunk) + index * sizeof(__u64);
    const __u64 pointer = work->chunk[index % SCAN_CHUNK_WORDS];
    if (slot < work->scan_start || slot >= work->scan_end || pointer % sizeof(pointer) != 0)
        return false;
    __u64 *seen = &work->seen[pointer / sizeof(pointer) % SCAN_SEEN_WORDS];
    if (*seen == pointer)
        return false;
    work->chase.record.scanned_to = slot;
    if (pointer != work->chase.record.stack_connection && is_root(memory, process, work, pointer))
        return true;
    if (pointer == work->chase.record.stack_connection) /* of which the last sighting counts */
        work->connection_slot = slot;
    else
        *seen = pointer;
    return false;
}
CHASE_LOOP_BODY(scan_word)

CHASE_STEP long hop(const struct chase_memory *memory, const struct chased_process *process, struct thread_chase *work,
                    __u32 step)
{
    (void)step;
    return chase_hop(memory, process, &work->chase);
}
CHASE_LOOP_BODY(hop)

CHASE_STEP long search_connection(const struct chase_memory *memory, const struct chased_process *process,
                                  struct thread_chase *work, __u32 step)
{
    (void)step;
    return chase_search_connection(memory, process, &work->chase);
}
CHASE_LOOP_BODY(search_connection)

/* Of two Activities, there is no telling which is Activity.Current. */
CHASE_STEP long read_local(const struct chase_memory *memory, const struct chased_process *process,
                           struct thread_chase *work, __u32 index)
{
    (void)process;
    const __u64 value = chase_follow(memory, work->locals, index * work->local_stride);
    const struct link_type *type = chase_find_object(memory, value);
    if (!type || type->kind != LINK_ACTIVITY || value == work->activity)
        return false;
    work->activity = work->activity ? 0 : value;
    return !work->activity;
}
CHASE_LOOP_BODY(read_local)

CHASE_STEP long climb_activity(const struct chase_memory *memory, const struct chased_process *process,
                               struct thread_chase *work, __u32 step)
{
    (void)process;
    (void)step;
    const struct link_type *type = chase_find_object(memory, work->root_activity);
    const __u64 parent =
        type && type->kind == LINK_ACTIVITY ? chase_follow(memory, work->root_activity, type->next) : 0;
    if (parent)
        work->root_activity = parent;
    return !parent;
}
CHASE_LOOP_BODY(climb_activity)

/* The first steps try the connections that this sample has met, and the others those of earlier ones, which may
 * have moved since. */
CHASE_STEP long match_connection(const struct chase_memory *memory, const struct chased_process *process,
                                 struct thread_chase *work, __u32 step)
{
    __u64 connection = process->connections[step % CHAIN_CONNECTIONS];
    if (step < MET_CONNECTIONS)
        connection = step == 0 ? work->chase.connection : step == 1 ? work->chase.record.stack_connection : work->rival;
    if (chase_request_activity(memory, process, connection) != work->root_activity)
        return false;
    const __u64 place = chase_place_of_connection(memory, process, connection);
    if (chase_place_of_connection(memory, process, place) == place &&
        chase_request_activity(memory, process, place) == work->root_activity)
        work->owner = place;
    return work->owner != 0;
}
CHASE_LOOP_BODY(match_connection)

CHASE_STEP long read_route(const struct chase_memory *memory, struct chased_process *process, struct thread_chase *work,
                           __u32 step)
{
    __u64 source = step;
    barrier_var(source);
    if (source >= ROUTE_SOURCE_COUNT)
        return true;
    const __u64 connection = source == ROUTE_BY_CHAIN   ? work->chase.connection
                             : source == ROUTE_BY_STACK ? work->chase.record.stack_connection
                                                        : work->owner;
    struct chain_record *record = &work->chase.record;
    if (source != ROUTE_BY_CHAIN && connection == work->chase.connection)
        record->route_places[source] = record->route_places[ROUTE_BY_CHAIN];
    else if (chase_read_route(memory, process, connection, record, source))
        process->connections[chain_filter_bit(connection) % CHAIN_CONNECTIONS] = connection;
    return false;
}
CHASE_LOOP_BODY(read_route)

/* The record, on the stack, of the innermost loop that resumes runtime-async methods; or 0. */
CHASE_STEP __u64 find_dispatcher(const struct chase_memory *memory, const struct chased_process *process,
                                 __u64 runtime_thread)
{
    const __u32 index = process->dispatcher_index ? chase_number(memory, process->dispatcher_index) : 0;
    if (index >> 24 != STATICS_ARE_DIRECT)
        return 0;
    return chase_follow(memory, chase_follow(memory, runtime_thread, process->thread_statics),
                        (index & 0xffffff) + STATICS_HEADER_BYTES);
}

CHASE_STEP void find_root(const struct chase_memory *memory, struct chase_loop *loop, __u64 runtime_thread, __u64 sp,
                          __u64 top)
{
    struct thread_chase *work = loop->work;
    const struct chased_process *process = loop->process;
    const __u64 dispatcher = find_dispatcher(memory, process, runtime_thread);
    work->scan_start = sp;
    work->chunk_end = sp & ~(sizeof(work->chunk) - 1);
    work->scan_end = dispatcher ? dispatcher : top;
    work->candidates = work->connection_slot = work->rival = 0;
    __builtin_memset(work->seen, 0, sizeof(work->seen));
    CHASE_LOOP(memory, SCAN_MAX_STEPS, scan_word, loop);
    if (work->chase.record.root != ROOT_NONE || !dispatcher)
        return;
    const __u64 task = chase_follow(memory, dispatcher, process->dispatcher_task);
    const struct link_type *type = task ? chase_find_type(memory, chase_load(memory, &work->chase, task)) : NULL;
    if (!type || type->kind != LINK_ASYNC_TASK || !chase_is_unfinished(memory, process, &work->chase, type))
        return;
    take_root(&work->chase, ROOT_DISPATCHER, dispatcher, chase_word(memory, &work->chase, task + process->task_next));
    work->chase.continuation = chase_follow(memory, dispatcher, process->dispatcher_continuation);
}

/* Gives how many values the thread's execution context has, and notes where they are. */
CHASE_STEP __u32 find_locals(const struct chase_memory *memory, const struct chased_process *process,
                             struct thread_chase *work, __u64 runtime_thread)
{
    const __u64 thread = chase_follow(memory, chase_follow(memory, runtime_thread, process->thread_handle), 0);
    if (!process->context_locals || chase_type_of(memory, thread) != process->thread_type ||
        chase_follow(memory, thread, process->thread_native) != runtime_thread)
        return 0;
    const __u64 map =
        chase_follow(memory, chase_follow(memory, thread, process->thread_context), process->context_locals);
    const struct link_type *type = chase_find_object(memory, map);
    if (!type || (type->kind != LINK_LOCALS && type->kind != LINK_LOCALS_ARRAY))
        return 0;
    work->locals = map + type->next;
    work->local_stride = type->locals.stride;
    if (type->kind == LINK_LOCALS)
        return type->locals.count;
    const __u64 pairs = chase_follow(memory, map, type->next);
    work->locals = pairs + CHASE_ARRAY_ITEMS + sizeof(__u64);
    return chase_number(memory, pairs + CHASE_ARRAY_LENGTH);
}

CHASE_STEP void read_request(const struct chase_memory *memory, struct chase_loop *loop, __u64 runtime_thread)
{
    struct thread_chase *work = loop->work;
    work->activity = work->owner = 0;
    const __u32 count = find_locals(memory, loop->process, work, runtime_thread);
    CHASE_LOOP(memory, count <= MAX_LOCALS ? count : 0, read_local, loop);
    work->root_activity = work->activity;
    if (work->activity) {
        chase_read_ids(memory, loop->process, work->activity, &work->chase.record);
        CHASE_LOOP(memory, MAX_ACTIVITY_DEPTH, climb_activity, loop);
        CHASE_LOOP(memory, MET_CONNECTIONS + CHAIN_CONNECTIONS, match_connection, loop);
    }
    CHASE_LOOP(memory, ROUTE_SOURCE_COUNT, read_route, loop);
}

/* The result lasts until this program's next chase on this CPU. NULL if the process is not chased. */
static __always_inline const struct chain_record *chase_thread(const struct sampled *thread, __u64 runtime_thread,
                                                               __u64 sp, __u64 top)
{
    const __u32 pid = thread->pid;
    const __u32 which = thread->is_current;
    const struct chase_memory memory = {*thread};
    struct chase_loop loop = {thread->task, bpf_map_lookup_elem(&chased, &pid), bpf_map_lookup_elem(&chases, &which),
                              pid};
    if (!loop.process || !loop.work || !runtime_thread)
        return NULL;
    struct chase *chase = &loop.work->chase;
    if (!chase_is_heap_moving(&memory, loop.process)) {
        chase_begin(chase);
        find_root(&memory, &loop, runtime_thread, sp, top);
        CHASE_LOOP(&memory, CHAIN_MAX_HOPS, hop, &loop);
        chase->record.is_cut |= (chase->object | chase->continuation) != 0;
        CHASE_LOOP(&memory, CHASE_SEARCH_STEPS, search_connection, &loop);
        read_request(&memory, &loop, runtime_thread);
        if (!chase_is_heap_moving(&memory, loop.process))
            return &chase->record;
    }
    chase_begin(chase);
    chase->record.was_heap_moving = true;
    return &chase->record;
}

/* Whether the last chase of a waiting thread fell into a collection, and so is worth doing again. It says so once. */
static __always_inline bool was_chase_disturbed(void)
{
    const __u32 waiting = false;
    struct thread_chase *work = bpf_map_lookup_elem(&chases, &waiting);
    if (!work || !work->chase.record.was_heap_moving)
        return false;
    work->chase.record.was_heap_moving = false;
    return true;
}

/* Copies only what is in use, as the ring is not in the CPU's cache. `address` is that of a chain, or 0. */
__noinline int copy_chain(struct chain_record *out, __u64 address)
{
    const struct chain_record *chain = (const void *)address;
    if (!out || bpf_probe_read_kernel(out, __builtin_offsetof(struct chain_record, routes), chain) != 0)
        return 0; /* which has zeroed that part */
    for (unsigned source = 0; source < ROUTE_SOURCE_COUNT; source++)
        if (out->route_places[source] == source + 1)
            bpf_probe_read_kernel(&out->routes[source], sizeof(*out->routes), &chain->routes[source]);
    __u64 size = out->link_count * sizeof(*out->links);
    barrier_var(size);
    if (size <= sizeof(out->links))
        bpf_probe_read_kernel(out->links, size, chain->links);
    return 0;
}
