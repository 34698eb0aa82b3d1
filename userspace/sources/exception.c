/* Exceptions, from the event that the runtime sends for each throw. Its message is never read. */
#include <inttypes.h>

#include "userspace/sources/source.h"

#define KEYWORD_EXCEPTIONS ((uint64_t)0x8000)

enum {
    LEVEL_ERROR = 2,
    EVENT_THROWN = 80,
};

static void subscribe(struct clr_version version, struct ipc_tracing *tracing)
{
    (void)version;
    tracing->keywords |= KEYWORD_EXCEPTIONS;
    tracing->level = MAX(tracing->level, LEVEL_ERROR);
}

static int take_event(struct source_process *process, void *state, const struct nettrace_event *event)
{
    uint64_t *count = state;
    if (event->id != EVENT_THROWN)
        return 0;
    struct sample sample = {.kinds = EVENT_BIT(EVENT_EXCEPTION)};
    const int result = runtime_events_fill_sample(&process->events, event, &sample);
    if (result < 0)
        return result;
    AUTO_TEXT struct text type = {0};
    struct cursor payload = event->payload;
    nettrace_read_string(&payload, &type);
    sample.type = text_string(&type);
    ++*count;
    source_emit(process, &sample);
    return 0;
}

/* The runtime does not tell of which kinds the dropped events were, so they are taken to be mixed like the others. */
static void take_loss(struct source_process *process, void *state, uint64_t lost)
{
    const uint64_t *count = state;
    const double share = (double)(*count + 1) / (double)(process->events.taken_count + 1);
    source_emit(process, &(struct sample){SAMPLE_LOST, EVENT_BIT(EVENT_EXCEPTION),
                                          .count = (uint64_t)((double)lost * share + 0.5)});
}

static void describe_process(const struct source_process *process, const void *state, struct text *lines)
{
    const uint64_t *count = state;
    if (*count > 0 && process->diagnostics->aot_major)
        text_add(lines, "Native AOT tells the types of exceptions, but not their stacks: for those, publish it without "
                        "PublishAot\n");
    if (process->events.lost_count > 0)
        text_printf(lines, "the runtime dropped %" PRIu64 " events, so it has thrown more than is shown\n",
                    process->events.lost_count);
}

const struct source exception_source = {
    .noun = "exceptions",
    .process_state_bytes = sizeof(uint64_t),
    .subscribe = subscribe,
    .take_event = take_event,
    .take_loss = take_loss,
    .describe_process = describe_process,
};
