#include "userspace/session/dump.h"

#include "base/clock.h"
#include "userspace/awaits/pending.h"
#include "userspace/profile/category.h"
#include "userspace/session/deadlocks.h"
#include "userspace/sources/lock.h"

#define MAX_LOOKS 8
#define PAUSE_BETWEEN_LOOKS MILLISECONDS(1)
#define PAUSE_FOR_DEADLOCK MILLISECONDS(100)
#define TIME_FOR_TYPES SECONDS(3)
#define TIME_FOR_PENDING SECONDS(10)
#define MAX_TRIES_FOR_QUEUES 20
#define MAX_TRIES_FOR_LIBRARY 64

_Static_assert(DUMP_NO_THREAD == DEADLOCKS_NO_THREAD, "a holder is passed on as it is");

/* What the frames of a stack tell. */
struct signs {
    bool has_app_code, is_in_pool, waits_for_work;
};

/* A thread that waits for good, at the first of two readings. */
struct suspect {
    uint32_t tid, switches, holder;
};

struct taking {
    struct dump *dump;
    struct thread_look *look;
    struct unwinder *unwinder;
    struct hash_map pending_by_key, count_by_endpoint;
    int error;
    struct hash_map function_by_frame; /* + 1 */
    struct frame_name scratch;
    ARRAY(struct suspect) suspects; /* by the look's index of the thread */
    uint32_t *index_in_dump;        /* likewise */
};

static void taking_done(struct taking *taking)
{
    hash_map_done(&taking->function_by_frame);
    hash_map_done(&taking->pending_by_key);
    hash_map_done(&taking->count_by_endpoint);
    frame_name_done(&taking->scratch);
    ARRAY_DONE(&taking->suspects);
    free(taking->index_in_dump);
}

static void look_at_rest(struct thread_look *look)
{
    live_heap_wait_for_rest(look->waits.process, look->waits.model);
    thread_look_run(look, true);
}

/* A thread is missed if it gets on or off a CPU during a look, a holder if the lock changes hands, and a request if a
 * collection begins. */
static bool is_complete(const struct thread_look *look)
{
    const bool has_holders = !live_heap_obstacle(look->process->model);
    ARRAY_FOREACH(thread, &look->threads)
        if (thread->report.tid && (!thread_look_is_current(look, thread) || thread->wait.new_chain ||
                                   thread->was_heap_moving || (thread->is_waiting && !thread->lock && has_holders)))
            return false;
    return true;
}

static uint32_t find_lasting_holder(const struct looked_thread *thread)
{
    return thread->lock && !thread->wait.note.has_timeout ? thread->lock->holder - 1 : DUMP_NO_THREAD;
}

/* Looks once more, after a pause, if the waits may form a cycle. */
static int look_for_deadlock(struct taking *taking)
{
    struct thread_look *look = taking->look;
    bool has_chain = false;
    ARRAY_FOREACH(thread, &look->threads) {
        const uint32_t holder = find_lasting_holder(thread);
        has_chain |= holder != DUMP_NO_THREAD && look->threads.items[holder].lock;
        if (ARRAY_PUSH(&taking->suspects, (struct suspect){thread->report.tid, thread->stamp.switches, holder}) < 0)
            return -ENOMEM;
    }
    if (has_chain) {
        clock_pause(PAUSE_FOR_DEADLOCK);
        look_at_rest(look);
    }
    return 0;
}

static bool is_stuck(const struct taking *taking, size_t index)
{
    const struct looked_thread *thread = &taking->look->threads.items[index];
    const struct suspect *before = index < taking->suspects.count ? &taking->suspects.items[index] : NULL;
    return before && before->holder != DUMP_NO_THREAD && before->holder == find_lasting_holder(thread) &&
           before->tid == thread->report.tid && before->switches == thread->stamp.switches;
}

static int intern(struct dump *dump, const char *string, uint32_t *ret_id)
{
    return string_table_intern(&dump->stacks.strings, string ? string : "", ret_id);
}

static int add_function(struct dump *dump, uint32_t *node, const struct frame_name *name)
{
    uint32_t function;
    return profile_add_function(&dump->stacks, name, &function) < 0
               ? -ENOMEM
               : stack_tree_descend(&dump->stacks.tree, node, function);
}

static int add_frame(struct taking *taking, uint32_t *node, const struct frame *frame)
{
    struct profile *stacks = &taking->dump->stacks;
    const uint64_t known = hash_map_number(&taking->function_by_frame, (uintptr_t)frame);
    if (known)
        return stack_tree_descend(&stacks->tree, node, (uint32_t)known - 1);
    frame_describe(frame, &taking->scratch);
    text_clear(&taking->scratch.raw); /* which would tell the tiers of one method apart */
    if (add_function(taking->dump, node, &taking->scratch) < 0)
        return -ENOMEM;
    return hash_map_set_number(&taking->function_by_frame, (uintptr_t)frame,
                               stack_tree_node(&stacks->tree, *node).frame + 1);
}

static int add_stack(struct taking *taking, const struct walk *walk, uint32_t *node)
{
    if (walk->cut) {
        frame_name_clear(&taking->scratch);
        frame_name_set_placeholder(&taking->scratch, FRAME_MARKER, "truncated");
        if (add_function(taking->dump, node, &taking->scratch) < 0)
            return -ENOMEM;
    }
    for (size_t i = walk->frames.count; i-- > 0;)
        if (!walk->frames.items[i] || add_frame(taking, node, walk->frames.items[i]) < 0)
            return -ENOMEM;
    return 0;
}

static struct signs read_signs(const struct profile *stacks, uint32_t node)
{
    struct signs signs = {0};
    for (; node; node = stack_tree_node(&stacks->tree, node).parent) {
        const struct profile_function *function = profile_leaf(stacks, node);
        const char *name = profile_string(stacks, function->name);
        signs.has_app_code |= category_of(stacks, function) == CATEGORY_APP;
        signs.is_in_pool |= string_after(name, "System.Threading.PortableThreadPool.WorkerThread.") != NULL;
        signs.waits_for_work |= string_after(name, "System.Threading.LowLevelLifoSemaphore.Wait") != NULL;
    }
    return signs;
}

static enum dump_state find_state(const struct taking *taking, const struct looked_thread *thread,
                                  const struct stack *stack, struct signs signs)
{
    if (thread->is_waiting)
        return DUMP_ON_LOCK;
    if (signs.waits_for_work)
        return DUMP_IDLE;
    if (!stack)
        return thread->report.state == THREAD_BLOCKED ? DUMP_BLOCKED : DUMP_RUNNING;
    if (!stack->leaf || stack->leaf->key == WAIT_CPU)
        return stack->leaf ? DUMP_QUEUED : DUMP_RUNNING;
    const bool may_be_idle = process_model_runtime(taking->look->process->model) && !stack->user.cut;
    return may_be_idle && !signs.has_app_code && !signs.is_in_pool ? DUMP_IDLE : DUMP_BLOCKED;
}

static int add_reason(struct taking *taking, const struct frame *leaf, struct dump_thread *thread)
{
    if (!leaf || (thread->state != DUMP_BLOCKED && thread->state != DUMP_IDLE))
        return 0;
    frame_describe(leaf, &taking->scratch);
    /* That word is kept for the locks that have an owner. */
    const char *reason = leaf->key == WAIT_LOCK ? "other lock or the runtime"
                                                : string_after(text_string(&taking->scratch.display), "[wait] ");
    return intern(taking->dump, reason, &thread->reason);
}

/* A holder is shown as it was while it held the lock. */
static const struct kept_stack *choose_stack(const struct thread_look *look, const struct looked_thread *thread)
{
    ARRAY_FOREACH(lock, &look->locks)
        if (!thread->is_waiting && lock->holder == 1 + (size_t)(thread - look->threads.items) &&
            thread_look_stack(look, lock->copy))
            return thread_look_stack(look, lock->copy);
    return thread_look_stack(look, thread->copy);
}

static int add_thread(struct taking *taking, const struct looked_thread *looked)
{
    struct dump *dump = taking->dump;
    const struct kept_stack *kept = choose_stack(taking->look, looked);
    struct dump_thread thread = {.tid = (pid_t)looked->report.tid, .holder = DUMP_NO_THREAD};
    if (kept && (add_stack(taking, &kept->stack.user, &thread.stack) < 0 ||
                 intern(dump, text_string(&kept->thread_name), &thread.name) < 0 ||
                 intern(dump, kept->stack.request.endpoint, &thread.endpoint) < 0 ||
                 intern(dump, kept->stack.request.trace, &thread.trace) < 0))
        return -ENOMEM;
    const struct signs signs = read_signs(&dump->stacks, thread.stack);
    thread.state = find_state(taking, looked, kept ? &kept->stack : NULL, signs);
    thread.is_in_pool = signs.is_in_pool;
    thread.has_timeout = looked->is_waiting && looked->wait.note.has_timeout;
    if (add_reason(taking, kept ? kept->stack.leaf : NULL, &thread) < 0)
        return -ENOMEM;
    return ARRAY_PUSH(&dump->threads, thread);
}

static int add_threads(struct taking *taking)
{
    const struct thread_look *look = taking->look;
    taking->index_in_dump = calloc(look->threads.count, sizeof(*taking->index_in_dump));
    if (!taking->index_in_dump)
        return -ENOMEM;
    for (size_t i = 0; i < look->threads.count; i++) {
        taking->index_in_dump[i] = (uint32_t)taking->dump->threads.count;
        if (look->threads.items[i].report.tid && add_thread(taking, &look->threads.items[i]) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int add_waits(struct taking *taking)
{
    const struct thread_look *look = taking->look;
    struct dump *dump = taking->dump;
    const uint32_t count = (uint32_t)look->threads.count;
    AUTO_FREE uint32_t *holders = calloc(count, sizeof(*holders));
    AUTO_FREE uint32_t *cycles = calloc(count, sizeof(*cycles));
    if (!holders || !cycles)
        return -ENOMEM;
    for (uint32_t i = 0; i < count; i++)
        holders[i] = is_stuck(taking, i) ? taking->suspects.items[i].holder : DUMP_NO_THREAD;
    dump->deadlock_count = deadlocks_find(holders, count, cycles);
    for (uint32_t i = 0; i < count; i++) {
        const struct looked_lock *lock = look->threads.items[i].lock;
        if (!lock)
            continue;
        struct dump_thread *thread = &dump->threads.items[taking->index_in_dump[i]];
        thread->lock = 1 + (uint32_t)(lock - look->locks.items);
        thread->holder = taking->index_in_dump[lock->holder - 1];
        thread->deadlock = cycles[i];
        struct dump_thread *holder = &dump->threads.items[thread->holder];
        holder->state = holder->state == DUMP_IDLE ? DUMP_BLOCKED : holder->state;
    }
    return 0;
}

static uint64_t find_core_library(const struct thread_look *look, const struct type_reader *reader)
{
    struct thread_fields fields;
    unsigned tries = 0;
    ARRAY_FOREACH(thread, &look->threads)
        if (thread->runtime_thread && tries++ < MAX_TRIES_FOR_LIBRARY &&
            managed_thread_learn_fields(reader, thread->runtime_thread, &fields))
            return fields.core_library;
    return 0;
}

static void add_pool(struct dump *dump, const struct subject *subject, const struct thread_look *look)
{
    struct dump_pool *pool = &dump->pool;
    ARRAY_FOREACH(thread, &dump->threads) {
        pool->thread_count += thread->is_in_pool;
        pool->by_state[thread->state] += thread->is_in_pool;
    }
    AUTO(live_heap_close) struct live_heap heap;
    if (!live_heap_open(&heap, &subject->process, subject->model)) {
        text_add(&pool->why_no_queues, live_heap_obstacle(subject->model));
        return;
    }
    const uint64_t core_library = find_core_library(look, &heap.reader);
    for (unsigned tries = 0; tries < MAX_TRIES_FOR_QUEUES; tries++) {
        text_clear(&pool->why_no_queues);
        live_heap_wait_for_rest(&subject->process, subject->model);
        if (pool_queues_read(&heap.reader, core_library, &pool->queues, &pool->why_no_queues) != -EAGAIN)
            return;
        clock_pause(PAUSE_BETWEEN_LOOKS);
    }
}

static int add_chain(struct taking *taking, const struct sample *sample)
{
    struct dump *dump = taking->dump;
    const struct stack *stack = unwinder_run(taking->unwinder, taking->look->process->model, sample);
    struct dump_chains alike = {0};
    if (!stack || add_stack(taking, &stack->user, &alike.stack) < 0 || intern(dump, sample->type, &alike.awaited) < 0 ||
        intern(dump, stack->request.endpoint, &alike.endpoint) < 0)
        return -ENOMEM;
    const uint32_t parts[] = {alike.endpoint, alike.stack, alike.awaited};
    const uint64_t key = hash_bytes(parts, sizeof(parts), 0);
    uint64_t found = hash_map_number(&taking->pending_by_key, key);
    if (!found && (ARRAY_PUSH(&dump->pending, alike) < 0 ||
                   hash_map_set_number(&taking->pending_by_key, key, found = dump->pending.count) < 0))
        return -ENOMEM;
    dump->pending.items[found - 1].count += sample->count;
    return hash_map_set_number(&taking->count_by_endpoint, alike.endpoint,
                               hash_map_number(&taking->count_by_endpoint, alike.endpoint) + sample->count);
}

static void take_chain(void *context, const struct sample *sample)
{
    struct taking *taking = context;
    if (taking->error == 0)
        taking->error = add_chain(taking, sample);
}

static int compare_chains(const void *left, const void *right)
{
    const struct dump_chains *a = left, *b = right;
    if (a->endpoint == b->endpoint)
        return a->count != b->count ? COMPARE(b->count, a->count) : COMPARE(a->stack, b->stack);
    if (!a->endpoint || !b->endpoint)
        return a->endpoint ? -1 : 1;
    return a->count_of_endpoint != b->count_of_endpoint ? COMPARE(b->count_of_endpoint, a->count_of_endpoint)
                                                        : COMPARE(a->endpoint, b->endpoint);
}

static const char *explain_pending(const struct await_model *awaits, int error)
{
    if (error == -ENOTSUP && await_model_obstacle(awaits))
        return await_model_obstacle(awaits);
    if (error == -ETIMEDOUT)
        return "its heap is too large for one quick look; try profile --event await";
    return error == -EAGAIN ? "its runtime has not started" : strerror(-error);
}

static int add_pending(struct taking *taking, struct await_model *awaits)
{
    struct dump *dump = taking->dump;
    AUTO(pending_look_done) struct pending_look look = {0};
    const int result = awaits ? pending_look_steadily(&look, awaits, clock_now() + TIME_FOR_PENDING) : -ENOTSUP;
    if (result < 0) {
        text_printf(&dump->gaps, "pending awaits cannot be read: %s\n",
                    awaits ? explain_pending(awaits, result) : "the kernel refused the program that follows them");
        return 0;
    }
    if (look.swapped_bytes > 0)
        text_printf(&dump->gaps, "pending awaits may be missing: %.1f MB of its heap are swapped out\n",
                    (double)look.swapped_bytes / MIB);
    if (look.was_disturbed)
        text_add(&dump->gaps, "pending awaits are missing: the collector was moving objects\n");
    if (look.has_overflowed)
        text_add(&dump->gaps, "it has too many pending awaits, and only some are counted\n");
    dump->has_pending = true;
    pending_look_visit(&look, take_chain, taking);
    ARRAY_FOREACH(alike, &dump->pending)
        alike->count_of_endpoint = hash_map_number(&taking->count_by_endpoint, alike->endpoint);
    ARRAY_SORT(&dump->pending, compare_chains);
    return taking->error;
}

int dump_take(struct dump *dump, struct subject *subject, struct unwinder *unwinder)
{
    AUTO(taking_done) struct taking taking = {dump, lock_source_look(&subject->sampled), .unwinder = unwinder};
    dump->pid = subject->process.pid;
    if (subject->sampled.awaits)
        (void)await_model_learn(subject->sampled.awaits, clock_now() + TIME_FOR_TYPES);
    look_at_rest(taking.look);
    for (unsigned looks = 1; looks < MAX_LOOKS && !is_complete(taking.look); looks++) {
        clock_pause(PAUSE_BETWEEN_LOOKS);
        look_at_rest(taking.look);
    }
    if (look_for_deadlock(&taking) < 0)
        return -ENOMEM;
    if (taking.look->thread_count == 0)
        return -ESRCH;
    if (intern(dump, subject_label(subject, LABEL_SERVICE), &dump->service) < 0 ||
        intern(dump, subject_label(subject, LABEL_RUNTIME), &dump->runtime) < 0 || add_threads(&taking) < 0 ||
        add_waits(&taking) < 0)
        return -ENOMEM;
    add_pool(dump, subject, taking.look);
    thread_look_describe_gaps(taking.look, &dump->gaps);
    if (live_heap_obstacle(subject->model))
        text_add(&dump->gaps, "without the holders, no deadlock can be found\n");
    return add_pending(&taking, subject->sampled.awaits);
}

void dump_done(struct dump *dump)
{
    profile_done(&dump->stacks);
    ARRAY_DONE(&dump->threads);
    ARRAY_DONE(&dump->pending);
    text_done(&dump->pool.why_no_queues);
    text_done(&dump->gaps);
}

bool dump_has_app_code(const struct dump *dump, uint32_t stack)
{
    return read_signs(&dump->stacks, stack).has_app_code;
}

const struct dump_thread *dump_first_in_deadlock(const struct dump *dump, uint32_t number)
{
    const struct dump_thread *thread = dump->threads.items;
    while (thread->deadlock != number)
        thread++;
    return thread;
}

const char *dump_state_name(enum dump_state state)
{
    static const char *const names[DUMP_STATE_COUNT] = {"running", "waiting for a CPU", "waiting for a lock", "blocked",
                                                        "idle"};
    return names[state];
}
