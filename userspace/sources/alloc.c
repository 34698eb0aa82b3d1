/* Allocated bytes, from the events with which the runtime samples them. It makes the samples of collections
 * too, unless their own source runs. */
#include <inttypes.h>

#include "base/clock.h"
#include "userspace/process/type_names.h"
#include "userspace/sources/collections.h"
#include "userspace/sources/deep_stacks.h"

#define FIRST_MAJOR_WITH_SAMPLING 10
#define NOMINAL_BYTES_PER_EVENT (100 * KIB)
#define PAIRING_INTERVAL MILLISECONDS(50)

struct allocations {
    struct collections collections;
    struct deep_process deep;
    uint64_t reported_bytes, missing_bytes;
};

static void subscribe(struct clr_version version, struct ipc_tracing *tracing)
{
    const bool has_sampling = version.major >= FIRST_MAJOR_WITH_SAMPLING;
    collections_subscribe(tracing);
    tracing->keywords |= has_sampling ? KEYWORD_ALLOCATION_SAMPLING : 0;
    tracing->level = MAX(tracing->level, has_sampling ? LEVEL_INFORMATION : LEVEL_VERBOSE);
}

static bool has_collections(const struct source_process *process)
{
    return !(process->run->kinds & EVENT_BIT(EVENT_GC));
}

static int take_event(struct source_process *process, void *state, const struct nettrace_event *event)
{
    struct allocations *allocations = state;
    AUTO_TEXT struct text type = {0};
    uint64_t type_id = 0;
    struct sample sample = {.kinds = EVENT_BIT(EVENT_ALLOC),
                            .amount = gc_event_read_allocation(event, &type, &type_id)};
    if (sample.amount == 0)
        return has_collections(process) ? collections_take_event(&allocations->collections, process, event) : 0;
    const int result = runtime_events_fill_sample(&process->events, event, &sample);
    if (result < 0)
        return result;
    type_names_complete(process->diagnostics->process, process->model, type_id, &type);
    if (gc_event_read_heap(event))
        text_printf(&type, "%c%s", SAMPLE_TYPE_NOTE, gc_event_read_heap(event));
    sample.type = text_string(&type);
    allocations->reported_bytes += sample.amount;
    deep_stacks_take_event(process->run->states[EVENT_ALLOC], process, &allocations->deep, &sample);
    return 0;
}

static void take_hit(struct source_run *run, void *state, struct sample *sample)
{
    (void)state;
    const struct source_process *process = run->has_spare_breakpoint ? source_find_sampled(run, sample->pid) : NULL;
    struct allocations *allocations = process ? process->states[EVENT_ALLOC] : NULL;
    if (!allocations)
        return;
    struct sample allocation = *sample;
    allocation.kinds = EVENT_BIT(EVENT_ALLOC);
    allocation.chain = NULL; /* as the other allocations have none */
    hit_pairs_hold(&allocations->deep.pairs, process, &allocation);
}

static uint64_t complete_stacks(struct source_run *run, void *state)
{
    if (!run->has_spare_breakpoint)
        return UINT64_MAX;
    deep_stacks_guard(state, run);
    (void)run->drain_ring(run, true);
    for (size_t i = 0; i < run->processes.count; i++) {
        struct source_process *process = run->processes.items[i];
        struct allocations *allocations = process->states[EVENT_ALLOC];
        if (allocations && process->is_sampled)
            deep_stacks_watch(state, process, &allocations->deep);
        if (allocations)
            hit_pairs_emit(&allocations->deep.pairs, process);
    }
    return clock_now() + PAIRING_INTERVAL;
}

static void finish(struct source_run *run, void *state)
{
    run->is_ending = true;
    (void)complete_stacks(run, state);
}

/* The runtime tells only how many events it has dropped, and not of which kinds. Each is taken to stand for as many
 * bytes as the average event so far. */
static void take_loss(struct source_process *process, void *state, uint64_t count)
{
    struct allocations *allocations = state;
    const uint64_t each = allocations->reported_bytes > 0 ? allocations->reported_bytes / process->events.taken_count
                                                          : NOMINAL_BYTES_PER_EVENT;
    collections_forget(&allocations->collections);
    allocations->missing_bytes += count * each;
    source_emit(process, &(struct sample){SAMPLE_LOST, EVENT_BIT(EVENT_ALLOC), .count = count, .amount = count * each});
}

static void describe_process(const struct source_process *process, const void *state, struct text *lines)
{
    const struct allocations *allocations = state;
    if (has_collections(process))
        collections_describe(&allocations->collections, process, lines);
    deep_stacks_describe(process->run->states[EVENT_ALLOC], process, &allocations->deep, lines);
    if (runtime_events_have_answered(&process->events) && process->diagnostics->aot_major)
        text_add(lines,
                 "Native AOT tells the types of allocations, but not their stacks: for those, publish it without "
                 "PublishAot\n");
    if (process->events.lost_count > 0)
        text_printf(lines, "the runtime dropped %" PRIu64 " events, so the totals are too low by about %.1f MB\n",
                    process->events.lost_count, (double)allocations->missing_bytes / MIB);
}

static void free_process(void *state)
{
    struct allocations *allocations = state;
    collections_done(&allocations->collections);
    deep_process_done(&allocations->deep);
}

const struct source alloc_source = {
    .noun = "allocations",
    .wants_breakpoint = true,
    .state_bytes = sizeof(struct deep_stacks),
    .process_state_bytes = sizeof(struct allocations),
    .finish = finish,
    .free_process = free_process,
    .poll = complete_stacks,
    .take_hit = take_hit,
    .subscribe = subscribe,
    .take_event = take_event,
    .take_loss = take_loss,
    .describe_process = describe_process,
};
