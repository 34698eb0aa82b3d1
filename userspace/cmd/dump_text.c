/* A dump for someone on call: what is wrong comes first and in few lines, then the stacks, and idle threads last. */
#include <inttypes.h>

#include "userspace/cmd/dump_formats.h"
#include "userspace/cmd/dump_groups.h"
#include "userspace/profile/category.h"
#include "userspace/profile/logical_stacks.h"

#define MAX_FRAMES 40
#define MAX_SUMMARY_LINES 10
#define MAX_LINES_OF_ENDPOINT 5
#define MAX_PENDING_STACKS 20
#define MAX_NAMES 6
#define MAX_NAMES_OF_IDLE 30
#define MAX_TIDS 4

struct writer {
    const struct dump *dump;
    struct text *out;
    struct logical_stacks logical;
    struct stack_tree tree; /* of the stacks as they are shown */
    uint32_t *shown_stacks; /* by thread */
    uint32_t lock;          /* whose waiters are being listed */
    bool has_failed;
};

static void writer_done(struct writer *writer)
{
    logical_stacks_done(&writer->logical);
    stack_tree_done(&writer->tree);
    free(writer->shown_stacks);
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static const struct profile_function *function_at(const struct writer *writer, const struct stack_tree *tree,
                                                  uint32_t node)
{
    return &writer->dump->stacks.functions.items[stack_tree_node(tree, node).frame];
}

/* Passes the frames that only carry out a wait, up to the method of System.Threading that the program has called. */
static uint32_t skip_wait(const struct writer *writer, uint32_t leaf)
{
    const struct stack_tree *tree = &writer->logical.tree;
    uint32_t called = 0;
    for (uint32_t node = leaf; node; node = stack_tree_node(tree, node).parent) {
        const struct profile_function *function = function_at(writer, tree, node);
        const char *name = dump_string(writer->dump, function->name);
        if (function->kind != FRAME_MANAGED || string_after(name, "Interop."))
            continue;
        if (!string_after(name, "System.Threading.") || category_is_plumbing(name))
            return called ? called : node;
        called = node;
    }
    return leaf;
}

/* Below managed code, native frames only start the thread, and the framework's plumbing says no more. */
static int shorten(struct writer *writer, const struct dump_thread *thread, uint32_t *ret_node)
{
    const struct stack_tree *tree = &writer->logical.tree;
    const char *reason = dump_string(writer->dump, thread->reason);
    uint32_t node = writer->logical.by_stack[thread->stack];
    if (thread->state == DUMP_ON_LOCK || strcmp(reason, "sleep") == 0 || strcmp(reason, "event") == 0)
        node = skip_wait(writer, node);
    ARRAY(uint32_t) frames = {0}; /* leaf first */
    bool has_managed = false;
    int result = 0;
    for (; node && result == 0; node = stack_tree_node(tree, node).parent) {
        const struct profile_function *function = function_at(writer, tree, node);
        const uint32_t frame = stack_tree_node(tree, node).frame;
        const bool is_repeat = function->is_placeholder && frames.count > 0 && frames.items[frames.count - 1] == frame;
        const bool is_scaffolding = function->kind == FRAME_MANAGED
                                        ? category_is_plumbing(dump_string(writer->dump, function->name))
                                        : function->kind != FRAME_MARKER;
        if (!is_repeat && !(has_managed && is_scaffolding))
            result = ARRAY_PUSH(&frames, frame);
        has_managed |= function->kind == FRAME_MANAGED;
    }
    while (frames.count > 0 && result == 0)
        result = stack_tree_descend(&writer->tree, ret_node, frames.items[--frames.count]);
    ARRAY_DONE(&frames);
    return result;
}

static int shorten_stacks(struct writer *writer)
{
    const struct dump *dump = writer->dump;
    writer->shown_stacks = calloc(dump->threads.count, sizeof(*writer->shown_stacks));
    if (!writer->shown_stacks || logical_stacks_init(&writer->logical, &dump->stacks, NULL) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < dump->threads.count; i++) {
        const struct dump_thread *thread = &dump->threads.items[i];
        if (shorten(writer, thread, &writer->shown_stacks[i]) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void group(struct writer *writer, struct thread_groups *groups, thread_key_fn *find_key)
{
    if (thread_groups_init(groups, writer->dump, find_key, writer) == 0)
        return;
    writer->has_failed = true;
    thread_groups_done(groups);
}

static void add_string(const struct writer *writer, const char *before, uint32_t id, const char *after)
{
    if (!id)
        return;
    text_add(writer->out, before);
    text_add_printable(writer->out, dump_string(writer->dump, id));
    text_add(writer->out, after);
}

static void add_place(const struct writer *writer, const struct dump_thread *thread)
{
    text_add(writer->out, " in ");
    text_add_printable(writer->out, dump_place(writer->dump, thread->stack));
    add_string(writer, ", for ", thread->endpoint, "");
}

static void add_thread(const struct writer *writer, const struct dump_thread *thread)
{
    text_printf(writer->out, "thread %d", thread->tid);
    add_string(writer, " \"", thread->name, "\"");
}

static void add_state(const struct writer *writer, const struct dump_thread *thread)
{
    text_add(writer->out, dump_state_name(thread->state));
    add_string(writer, " (", thread->reason, ")");
}

static void add_deadlocks(const struct writer *writer)
{
    const struct dump *dump = writer->dump;
    for (uint32_t number = 1; number <= dump->deadlock_count; number++) {
        const struct dump_thread *first = dump_first_in_deadlock(dump, number);
        text_printf(writer->out, "Deadlock in pid %d\n", dump->pid);
        const struct dump_thread *thread = first;
        do {
            text_add(writer->out, "  ");
            add_thread(writer, thread);
            add_place(writer, thread);
            thread = &dump->threads.items[thread->holder];
            text_printf(writer->out, " waits for a lock held by thread %d\n", thread->tid);
        } while (thread != first);
        text_add_char(writer->out, '\n');
    }
}

static void add_counts(struct text *out, size_t total, const size_t by_state[DUMP_STATE_COUNT])
{
    text_printf(out, "%zu thread%s", total, plural(total));
    const char *separator = ": ";
    for (enum dump_state state = 0; state < DUMP_STATE_COUNT; state++) {
        if (by_state[state] > 0) {
            text_printf(out, "%s%zu %s", separator, by_state[state], dump_state_name(state));
            separator = ", ";
        }
    }
    text_add_char(out, '\n');
}

static void add_heading(const struct writer *writer)
{
    const struct dump *dump = writer->dump;
    size_t by_state[DUMP_STATE_COUNT] = {0};
    ARRAY_FOREACH(thread, &dump->threads)
        by_state[thread->state]++;
    text_printf(writer->out, "pid %d (", dump->pid);
    add_string(writer, "", dump->service, "");
    add_string(writer, ", .NET ", dump->runtime, "");
    text_add(writer->out, ") has ");
    add_counts(writer->out, dump->threads.count, by_state);
    for (const char *line = text_string(&dump->gaps); *line; line += strcspn(line, "\n") + 1)
        text_printf(writer->out, "  %.*s\n", (int)strcspn(line, "\n"), line);
}

static uint64_t key_by_place(const struct writer *writer, const struct dump_thread *thread)
{
    const char *place = dump_place(writer->dump, thread->stack);
    return hash_bytes(place, strlen(place), thread_groups_key(thread, thread->has_timeout)) | 1;
}

static uint64_t key_of_busy_in_pool(const void *writer, const struct dump_thread *thread)
{
    return thread->is_in_pool && thread->state != DUMP_IDLE ? key_by_place(writer, thread) : 0;
}

/* Gives whether the line with that index is past the limit, which it then says. */
static bool add_ellipsis(const struct writer *writer, const char *indent, size_t index, size_t count)
{
    if (index == MAX_SUMMARY_LINES)
        text_printf(writer->out, "%sand %zu more\n", indent, count - index);
    return index >= MAX_SUMMARY_LINES;
}

static void add_pool(struct writer *writer)
{
    const struct dump_pool *pool = &writer->dump->pool;
    if (pool->thread_count == 0 && pool->why_no_queues.length > 0)
        return;
    text_add(writer->out, "\nThread pool of ");
    add_counts(writer->out, pool->thread_count, pool->by_state);
    const uint64_t queued = pool->queues.shared + pool->queues.local;
    if (pool->why_no_queues.length > 0)
        text_printf(writer->out, "  its queues cannot be read: %s\n", text_string(&pool->why_no_queues));
    else if (pool->queues.local > 0)
        text_printf(writer->out, "  %" PRIu64 " work item%s queued, %" PRIu64 " of them in threads' own queues\n",
                    queued, plural(queued), pool->queues.local);
    else
        text_printf(writer->out, "  %" PRIu64 " work item%s queued\n", queued, plural(queued));
    AUTO(thread_groups_done) struct thread_groups places = {0};
    group(writer, &places, key_of_busy_in_pool);
    for (size_t i = 0; i < places.groups.count && !add_ellipsis(writer, "  ", i, places.groups.count); i++) {
        text_printf(writer->out, "  %zu ", places.groups.items[i].threads.count);
        add_state(writer, places.groups.items[i].first);
        add_place(writer, places.groups.items[i].first);
        text_add_char(writer->out, '\n');
    }
}

static uint64_t key_by_name(const void *context, const struct dump_thread *thread)
{
    const struct thread_group *among = context;
    ARRAY_FOREACH(member, &among->threads)
        if (*member == thread)
            return thread->name + (uint64_t)1;
    return 0;
}

/* Such as `"worker" 11 12 13 14 and 20 more, "timer" 9`. */
static void add_names(struct writer *writer, const struct thread_group *among, size_t limit)
{
    AUTO(thread_groups_done) struct thread_groups names = {0};
    const bool has_names = thread_groups_init(&names, writer->dump, key_by_name, among) == 0;
    writer->has_failed |= !has_names;
    for (size_t i = 0; has_names && i < MIN(names.groups.count, limit); i++) {
        const struct thread_group *named = &names.groups.items[i];
        text_add(writer->out, i > 0 ? "," : "");
        add_string(writer, " \"", named->first->name, "\"");
        for (size_t k = 0; k < MIN(named->threads.count, MAX_TIDS); k++)
            text_printf(writer->out, " %d", named->threads.items[k]->tid);
        if (named->threads.count > MAX_TIDS)
            text_printf(writer->out, " and %zu more", named->threads.count - MAX_TIDS);
    }
    if (names.groups.count > limit)
        text_printf(writer->out, ", and %zu more names", names.groups.count - limit);
    text_add_char(writer->out, '\n');
}

static uint64_t key_by_lock(const void *writer, const struct dump_thread *thread)
{
    (void)writer;
    return thread->state == DUMP_ON_LOCK ? thread->lock + (uint64_t)1 : 0;
}

static uint64_t key_of_waiter(const void *context, const struct dump_thread *thread)
{
    const struct writer *writer = context;
    return thread->state == DUMP_ON_LOCK && thread->lock == writer->lock ? key_by_place(writer, thread) : 0;
}

static void add_lock(struct writer *writer, const struct dump_thread *waiter)
{
    if (waiter->lock) {
        const struct dump_thread *holder = &writer->dump->threads.items[waiter->holder];
        text_add(writer->out, "  held by ");
        add_thread(writer, holder);
        text_add(writer->out, ", ");
        add_state(writer, holder);
        add_place(writer, holder);
        text_add_char(writer->out, '\n');
    } else {
        text_add(writer->out, "  holder unknown\n");
    }
    AUTO(thread_groups_done) struct thread_groups places = {0};
    writer->lock = waiter->lock;
    group(writer, &places, key_of_waiter);
    for (size_t i = 0; i < places.groups.count && !add_ellipsis(writer, "    ", i, places.groups.count); i++) {
        const struct thread_group *place = &places.groups.items[i];
        text_printf(writer->out, "    %zu waiting%s", place->threads.count,
                    place->first->has_timeout ? " with a timeout" : "");
        add_place(writer, place->first);
        text_add_char(writer->out, ':');
        add_names(writer, place, MAX_NAMES);
    }
}

static void add_locks(struct writer *writer)
{
    AUTO(thread_groups_done) struct thread_groups locks = {0};
    group(writer, &locks, key_by_lock);
    text_add(writer->out, locks.groups.count > 0 ? "\nLocks that threads wait for\n" : "");
    for (size_t i = 0; i < locks.groups.count && !add_ellipsis(writer, "  ", i, locks.groups.count); i++)
        add_lock(writer, locks.groups.items[i].first);
}

static void add_frames(const struct writer *writer, const struct stack_tree *tree, uint32_t node)
{
    size_t depth = 0;
    text_add(writer->out, node ? "" : "    no stack could be copied\n");
    for (; node; node = stack_tree_node(tree, node).parent) {
        const struct profile_function *function = function_at(writer, tree, node);
        if (depth++ < MAX_FRAMES)
            add_string(writer, function->is_awaiting ? "    awaited by " : "    ", function->name, "\n");
    }
    if (depth > MAX_FRAMES)
        text_printf(writer->out, "    and %zu more frames\n", depth - MAX_FRAMES);
}

static void add_chains(const struct writer *writer, const struct dump_chains *alike)
{
    text_printf(writer->out, "%" PRIu64, alike->count);
    add_string(writer, " [await] ", alike->awaited, "");
}

/* Without an endpoint or the application's code, a chain is a connection's loop or the like. */
static bool is_worth_showing(const struct dump *dump, const struct dump_chains *alike)
{
    return alike->endpoint || dump_has_app_code(dump, alike->stack);
}

static void add_endpoint(const struct writer *writer, const struct dump_chains *chains, size_t count)
{
    text_printf(writer->out, "  %" PRIu64 " for %s", chains->count_of_endpoint, chains->endpoint ? "" : "no endpoint");
    add_string(writer, "", chains->endpoint, "");
    text_add_char(writer->out, '\n');
    uint64_t others = chains->count_of_endpoint;
    for (size_t i = 0, lines = 0; i < count && lines < MAX_LINES_OF_ENDPOINT; i++) {
        if (!is_worth_showing(writer->dump, &chains[i]))
            continue;
        lines++;
        others -= chains[i].count;
        text_add(writer->out, "    ");
        add_chains(writer, &chains[i]);
        text_add(writer->out, " in ");
        text_add_printable(writer->out, dump_place(writer->dump, chains[i].stack));
        text_add_char(writer->out, '\n');
    }
    if (others > 0 && others < chains->count_of_endpoint)
        text_printf(writer->out, "    %" PRIu64 " elsewhere\n", others);
}

static void add_endpoints(const struct writer *writer)
{
    const struct dump *dump = writer->dump;
    text_add(writer->out, dump->pending.count > 0 ? "\nPending awaits\n" : "");
    size_t endpoints = 0;
    for (size_t first = 0, end; first < dump->pending.count; first = end) {
        const struct dump_chains *chains = &dump->pending.items[first];
        for (end = first; end < dump->pending.count && dump->pending.items[end].endpoint == chains->endpoint;)
            end++;
        if (!chains->endpoint || endpoints++ < MAX_SUMMARY_LINES)
            add_endpoint(writer, chains, end - first);
        else if (endpoints == MAX_SUMMARY_LINES + 1)
            text_add(writer->out, "  and more endpoints\n");
    }
}

/* Those of no endpoint are mostly idle connections and background services, and have only their lines above. */
static void add_pending_stacks(const struct writer *writer)
{
    const struct dump *dump = writer->dump;
    for (size_t i = 0; i < MIN(dump->pending.count, MAX_PENDING_STACKS) && dump->pending.items[i].endpoint; i++) {
        const struct dump_chains *alike = &dump->pending.items[i];
        text_add_char(writer->out, '\n');
        add_chains(writer, alike);
        add_string(writer, ", for ", alike->endpoint, ":\n");
        add_frames(writer, &writer->logical.tree, writer->logical.by_stack[alike->stack]);
    }
}

static uint32_t shown_stack(const struct writer *writer, const struct dump_thread *thread)
{
    return writer->shown_stacks[thread - writer->dump->threads.items];
}

static uint64_t key_by_stack(const void *writer, const struct dump_thread *thread)
{
    return thread->state == DUMP_IDLE ? 0 : thread_groups_key(thread, shown_stack(writer, thread));
}

static void add_stacks(struct writer *writer)
{
    AUTO(thread_groups_done) struct thread_groups stacks = {0};
    group(writer, &stacks, key_by_stack);
    ARRAY_FOREACH(alike, &stacks.groups) {
        text_printf(writer->out, "\n%zu thread%s ", alike->threads.count, plural(alike->threads.count));
        add_state(writer, alike->first);
        add_string(writer, ", for ", alike->first->endpoint, "");
        text_add_char(writer->out, ':');
        add_names(writer, alike, MAX_NAMES);
        add_frames(writer, &writer->tree, shown_stack(writer, alike->first));
    }
}

static uint64_t key_of_idle(const void *writer, const struct dump_thread *thread)
{
    (void)writer;
    return thread->state == DUMP_IDLE;
}

static void add_idle(struct writer *writer)
{
    AUTO(thread_groups_done) struct thread_groups idle = {0};
    group(writer, &idle, key_of_idle);
    ARRAY_FOREACH(all, &idle.groups) {
        text_printf(writer->out, "\n%zu thread%s idle:", all->threads.count, plural(all->threads.count));
        add_names(writer, all, MAX_NAMES_OF_IDLE);
    }
}

int dump_format_text(const struct dump *dumps, size_t count, struct text *out)
{
    for (size_t i = 0; i < count; i++)
        add_deadlocks(&(struct writer){.dump = &dumps[i], .out = out});
    for (size_t i = 0; i < count; i++) {
        AUTO(writer_done) struct writer writer = {.dump = &dumps[i], .out = out};
        if (shorten_stacks(&writer) < 0)
            return -ENOMEM;
        text_add(out, i > 0 ? "\n\n" : "");
        add_heading(&writer);
        add_pool(&writer);
        add_locks(&writer);
        add_endpoints(&writer);
        add_stacks(&writer);
        add_pending_stacks(&writer);
        add_idle(&writer);
        if (writer.has_failed)
            return -ENOMEM;
    }
    return out->failed ? -ENOMEM : 0;
}
