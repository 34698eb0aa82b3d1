/* A dump for programs, with nothing left out. docs/locks.md lists the fields.
 *
 * jansson takes over a value even when it fails, and fails for a value of NULL. So a lack of memory anywhere makes the
 * whole NULL. */
#include <jansson.h>

#include "userspace/cmd/dump_formats.h"
#include "userspace/cmd/dump_groups.h"

static void append(json_t **array, json_t *value)
{
    if (json_array_append_new(*array, value) < 0)
        json_decref(TAKE(*array));
}

/* JSON must be valid UTF-8, and may be printed on a terminal. The empty string becomes null. */
static json_t *text_value(const char *string)
{
    AUTO_TEXT struct text printable = {0};
    text_add_printable(&printable, string);
    return string[0] ? json_string(printable.bytes) : json_null();
}

static json_t *string_value(const struct dump *dump, uint32_t id)
{
    return text_value(dump_string(dump, id));
}

static json_t *list_frames(const struct dump *dump, uint32_t node)
{
    static const char *const kinds[] = {[FRAME_MANAGED] = "managed",
                                        [FRAME_STUB] = "stub",
                                        [FRAME_NATIVE] = "native",
                                        [FRAME_KERNEL] = "kernel",
                                        [FRAME_MARKER] = "marker"};
    json_t *frames = json_array();
    for (; node; node = stack_tree_node(&dump->stacks.tree, node).parent) {
        const struct profile_function *function = profile_leaf(&dump->stacks, node);
        append(&frames, json_pack("{so so ss}", "name", string_value(dump, function->name), "module",
                                  string_value(dump, function->module), "kind",
                                  function->is_awaiting ? "awaiting" : kinds[function->kind]));
    }
    return frames;
}

static json_t *describe_thread(const struct dump *dump, const struct dump_thread *thread)
{
    return json_pack("{si so sb so}", "tid", thread->tid, "name", string_value(dump, thread->name), "pool",
                     thread->is_in_pool, "trace", string_value(dump, thread->trace));
}

static uint64_t key_by_stack(const void *context, const struct dump_thread *thread)
{
    (void)context;
    return thread_groups_key(thread, thread->stack);
}

static json_t *list_groups(const struct dump *dump)
{
    AUTO(thread_groups_done) struct thread_groups stacks = {0};
    if (thread_groups_init(&stacks, dump, key_by_stack, NULL) < 0)
        return NULL;
    json_t *groups = json_array();
    ARRAY_FOREACH(alike, &stacks.groups) {
        json_t *threads = json_array();
        ARRAY_FOREACH(thread, &alike->threads)
            append(&threads, describe_thread(dump, *thread));
        const struct dump_thread *first = alike->first;
        append(&groups, json_pack("{sI ss so so so so}", "count", (json_int_t)alike->threads.count, "state",
                                  dump_state_name(first->state), "reason", string_value(dump, first->reason),
                                  "endpoint", string_value(dump, first->endpoint), "threads", threads, "frames",
                                  list_frames(dump, first->stack)));
    }
    return groups;
}

static json_t *describe_wait(const struct dump *dump, const struct dump_thread *thread)
{
    return json_pack("{si so so so sb}", "tid", thread->tid, "in", text_value(dump_place(dump, thread->stack)), "lock",
                     thread->lock ? json_integer(thread->lock) : json_null(), "holder",
                     thread->lock ? json_integer(dump->threads.items[thread->holder].tid) : json_null(), "timeout",
                     thread->has_timeout);
}

static json_t *list_waits(const struct dump *dump)
{
    json_t *waits = json_array();
    ARRAY_FOREACH(thread, &dump->threads)
        if (thread->state == DUMP_ON_LOCK)
            append(&waits, describe_wait(dump, thread));
    return waits;
}

static json_t *list_deadlocks(const struct dump *dump)
{
    json_t *deadlocks = json_array();
    for (uint32_t number = 1; number <= dump->deadlock_count; number++) {
        const struct dump_thread *first = dump_first_in_deadlock(dump, number);
        const struct dump_thread *thread = first;
        json_t *cycle = json_array();
        do
            append(&cycle, describe_wait(dump, thread));
        while ((thread = &dump->threads.items[thread->holder]) != first);
        append(&deadlocks, cycle);
    }
    return deadlocks;
}

static json_t *describe_pool(const struct dump_pool *pool)
{
    const size_t *by_state = pool->by_state;
    json_t *queued = pool->why_no_queues.length > 0 ? json_null()
                                                    : json_pack("{sI sI}", "shared", (json_int_t)pool->queues.shared,
                                                                "local", (json_int_t)pool->queues.local);
    return json_pack("{si si si si so so}", "threads", (int)pool->thread_count, "working",
                     (int)(by_state[DUMP_RUNNING] + by_state[DUMP_QUEUED]), "blocked",
                     (int)(by_state[DUMP_ON_LOCK] + by_state[DUMP_BLOCKED]), "idle", (int)by_state[DUMP_IDLE], "queued",
                     queued, "queue_error", text_value(text_string(&pool->why_no_queues)));
}

static json_t *list_pending(const struct dump *dump)
{
    json_t *pending = dump->has_pending ? json_array() : json_null();
    ARRAY_FOREACH(alike, &dump->pending)
        append(&pending, json_pack("{sI so so so}", "count", (json_int_t)alike->count, "endpoint",
                                   string_value(dump, alike->endpoint), "awaits", string_value(dump, alike->awaited),
                                   "frames", list_frames(dump, alike->stack)));
    return pending;
}

static json_t *list_gaps(const struct dump *dump)
{
    json_t *gaps = json_array();
    for (const char *line = text_string(&dump->gaps); *line; line += strcspn(line, "\n") + 1)
        append(&gaps, json_stringn(line, strcspn(line, "\n")));
    return gaps;
}

static json_t *describe_process(const struct dump *dump)
{
    return json_pack("{si so so so so so so so so}", "pid", dump->pid, "service", string_value(dump, dump->service),
                     "runtime", string_value(dump, dump->runtime), "deadlocks", list_deadlocks(dump), "lock_waits",
                     list_waits(dump), "pool", describe_pool(&dump->pool), "groups", list_groups(dump), "pending",
                     list_pending(dump), "gaps", list_gaps(dump));
}

int dump_format_json(const struct dump *dumps, size_t count, struct text *out)
{
    json_t *processes = json_array();
    for (size_t i = 0; i < count; i++)
        append(&processes, describe_process(&dumps[i]));
    json_auto_t *root = json_pack("{so}", "processes", processes);
    AUTO_FREE char *text = root ? json_dumps(root, JSON_INDENT(1)) : NULL;
    if (text)
        text_printf(out, "%s\n", text);
    return text && !out->failed ? 0 : -ENOMEM;
}
