/* The pauses of collections, by the stack that triggered each. */
#include <inttypes.h>

#include "userspace/sources/collections.h"

static void subscribe(struct clr_version version, struct ipc_tracing *tracing)
{
    (void)version;
    collections_subscribe(tracing);
}

static int take_event(struct source_process *process, void *state, const struct nettrace_event *event)
{
    return collections_take_event(state, process, event);
}

static void take_loss(struct source_process *process, void *state, uint64_t count)
{
    (void)process;
    (void)count;
    collections_forget(state);
}

static void describe_process(const struct source_process *process, const void *state, struct text *lines)
{
    collections_describe(state, process, lines);
    if (process->events.lost_count > 0)
        text_printf(lines, "the runtime dropped %" PRIu64 " events, so collections may be missing\n",
                    process->events.lost_count);
}

static void free_process(void *state)
{
    collections_done(state);
}

const struct source gc_source = {
    .noun = "collections",
    .process_state_bytes = sizeof(struct collections),
    .free_process = free_process,
    .subscribe = subscribe,
    .take_event = take_event,
    .take_loss = take_loss,
    .describe_process = describe_process,
};
