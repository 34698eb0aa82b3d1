/* Exceptions, from the event that the runtime sends for each throw. Its message is never read. */
#include "userspace/sources/exception.h"

#include <inttypes.h>

#include "base/clock.h"
#include "userspace/sources/hit_pairs.h"

#define KEYWORD_EXCEPTIONS ((uint64_t)0x8000)
#define PAIRING_INTERVAL MILLISECONDS(50)

enum {
    LEVEL_ERROR = 2,
};

struct exceptions {
    uint64_t count;
    struct hit_pairs throws;
};

static void subscribe(struct clr_version version, struct ipc_tracing *tracing)
{
    (void)version;
    tracing->keywords |= KEYWORD_EXCEPTIONS;
    tracing->level = MAX(tracing->level, LEVEL_ERROR);
}

static int take_event(struct source_process *process, void *state, const struct nettrace_event *event)
{
    struct exceptions *exceptions = state;
    if (event->id != RUNTIME_EVENT_THROWN)
        return 0;
    struct sample sample = {.kinds = EVENT_BIT(EVENT_EXCEPTION)};
    const int result = runtime_events_fill_sample(&process->events, event, &sample);
    const uint64_t end = process->run->calls.is_for_exceptions ? process->run->hits_ended_at : 0;
    if (result < 0 || (end && sample.time > end))
        return result;
    AUTO_TEXT struct text type = {0};
    struct cursor payload = event->payload;
    nettrace_read_string(&payload, &type);
    sample.type = text_string(&type);
    exceptions->count++;
    if (process->run->calls.is_for_exceptions)
        hit_pairs_hold(&exceptions->throws, process, &sample);
    else
        source_emit(process, &sample);
    return 0;
}

static void take_hit(struct source_run *run, void *state, struct sample *sample)
{
    (void)state;
    const struct source_process *process = run->calls.is_for_exceptions ? source_find_sampled(run, sample->pid) : NULL;
    if (!process)
        return;
    struct sample throw = *sample;
    throw.kinds = EVENT_BIT(EVENT_EXCEPTION);
    hit_pairs_hold(&((struct exceptions *)process->states[EVENT_EXCEPTION])->throws, process, &throw);
}

static uint64_t pair_events(struct source_run *run, void *state)
{
    (void)state;
    if (!run->calls.is_for_exceptions)
        return UINT64_MAX;
    (void)run->drain_ring(run, true);
    for (size_t i = 0; i < run->processes.count; i++) {
        struct source_process *process = run->processes.items[i];
        hit_pairs_emit(&((struct exceptions *)process->states[EVENT_EXCEPTION])->throws, process);
    }
    return clock_now() + PAIRING_INTERVAL;
}

static void finish(struct source_run *run, void *state)
{
    (void)pair_events(run, state);
}

/* The runtime does not tell of which kinds the dropped events were, so they are taken to be mixed like the others. */
static void take_loss(struct source_process *process, void *state, uint64_t lost)
{
    const struct exceptions *exceptions = state;
    const double share = (double)(exceptions->count + 1) / (double)(process->events.taken_count + 1);
    source_emit(process, &(struct sample){SAMPLE_LOST, EVENT_BIT(EVENT_EXCEPTION),
                                          .count = (uint64_t)((double)lost * share + 0.5)});
}

static void describe_process(const struct source_process *process, const void *state, struct text *lines)
{
    const struct exceptions *exceptions = state;
    if (exceptions->throws.unpaired_count > 0)
        text_printf(lines,
                    "the request of %" PRIu64 " of its %" PRIu64 " exceptions is not known: that needs .NET 9 or "
                    "later, and a breakpoint at the time of the throw\n",
                    exceptions->throws.unpaired_count, exceptions->count);
    if (exceptions->count > 0 && process->diagnostics->aot_major)
        text_add(lines, "Native AOT tells the types of exceptions, but not their stacks: for those, publish it without "
                        "PublishAot\n");
    if (process->events.lost_count > 0)
        text_printf(lines, "the runtime dropped %" PRIu64 " events, so it has thrown more than is shown\n",
                    process->events.lost_count);
}

static void free_process(void *state)
{
    hit_pairs_done(&((struct exceptions *)state)->throws);
}

const struct source exception_source = {
    .noun = "exceptions",
    .process_state_bytes = sizeof(struct exceptions),
    .finish = finish,
    .free_process = free_process,
    .poll = pair_events,
    .take_hit = take_hit,
    .subscribe = subscribe,
    .take_event = take_event,
    .take_loss = take_loss,
    .describe_process = describe_process,
};
