#include "userspace/sources/sources.h"

#include <sys/epoll.h>

#include "base/clock.h"

#define RETRY_WHILE_AWAITED MILLISECONDS(8)
#define LONGEST_FIRST_SCAN SECONDS(1)
/* In a rationed run. */
#define AGE_FOR_EVENTS SECONDS(2) /* so that a short-lived program is left alone */
#define CORE_PER_POLLING 320U     /* that part of a core for a kind's polls leaves room in 0.5% for storing them */
#define POLL_RATION_SPAN SECONDS(20)
#define SOURCE_OF_ROW(constant, name, ...) [constant] = &name##_source,
#define SOURCE_FOREACH(kind, kinds)                                                                                    \
    for (enum event_kind kind = 0; (kind) < COUNT_OF(source_of); (kind)++)                                             \
        if ((kinds)&EVENT_BIT(kind))

static const struct source *const source_of[SAMPLED_EVENT_KIND_COUNT] = {SAMPLED_EVENT_KINDS(SOURCE_OF_ROW)};

struct source_needs sources_needs(unsigned kinds)
{
    struct source_needs needs = {0};
    SOURCE_FOREACH(kind, kinds) {
        const unsigned activities = source_of[kind]->activities;
        needs.timers |= (activities & ACTIVITY_BIT(THREAD_RUNNING)) != 0;
        needs.waiting_threads |= (activities & ~ACTIVITY_BIT(THREAD_RUNNING)) != 0;
        needs.looks |= source_of[kind]->take_look != NULL;
        needs.breakpoints |= source_of[kind]->needs_breakpoints;
        needs.spare_breakpoint |= source_of[kind]->wants_breakpoint;
        needs.runtime_events |= source_of[kind]->subscribe != NULL;
        needs.awaits |= source_of[kind]->needs_awaits;
        needs.every_process |= activities != ACTIVITY_BIT(THREAD_RUNNING);
    }
    return needs;
}

const char *sources_noun(enum event_kind kind)
{
    return source_of[kind]->noun;
}

int sources_check(unsigned kinds, struct diagnostics *diagnostics, struct text *why)
{
    SOURCE_FOREACH(kind, kinds) {
        const bool asks_runtime = source_of[kind]->subscribe && diagnostics_has_started(diagnostics->process) > 0;
        const int result = asks_runtime ? diagnostics_check(diagnostics, IPC_COLLECT_TRACING) : 0;
        if (result < 0)
            return EXPLAIN(why, result, "no %s of pid %d: %s", source_of[kind]->noun, diagnostics->process->pid,
                           text_string(&diagnostics->trouble));
    }
    return 0;
}

static const struct sample_chain *read_chain(const struct sources *sources, const struct sample_record *record)
{
    const struct chain_record *chain = (const void *)(record->stack + record->chain_offset);
    for (size_t i = 0; record->chain_offset && i < sources->run.processes.count; i++) {
        struct await_model *awaits = sources->run.processes.items[i]->awaits;
        if (awaits && awaits->sampler && awaits->process->pid == (pid_t)record->pid)
            return await_model_read_chain(awaits, chain, record->time);
    }
    return NULL;
}

static bool take_record(void *context, const struct sample_record *record)
{
    struct sources *sources = context;
    char thread_name[sizeof(record->thread_name) + 1] = {0};
    memcpy(thread_name, record->thread_name, sizeof(record->thread_name));
    const bool is_for_source = record->look.is_look || record->is_hit;
    struct sample sample = {
        .form = SAMPLE_COPIED,
        .kinds = is_for_source ? 0 : sources->kinds_by_activity[record->state],
        .time = record->time,
        .pid = (pid_t)record->pid,
        .tid = (pid_t)record->tid,
        .thread_name = thread_name,
        .count = record->weight,
        .chain = read_chain(sources, record),
        .record = record,
        .stack_bytes = record->stack,
    };
    SOURCE_FOREACH(kind, is_for_source ? sources->run.kinds : 0) {
        if (record->look.is_look && source_of[kind]->take_look)
            source_of[kind]->take_look(&sources->run, &sample);
        if (record->is_hit && source_of[kind]->take_hit)
            source_of[kind]->take_hit(&sources->run, sources->run.states[kind], &sample);
    }
    return record->look.is_look || (record->is_hit && !sample.kinds) ||
           sources->run.sink.take(sources->run.sink.context, NULL, &sample) || sources->must_empty_ring;
}

static bool drain_ring(struct source_run *run, bool to_the_end)
{
    struct sources *sources = (struct sources *)run; /* whose first member it is */
    sources->must_empty_ring = to_the_end;
    return sampler_drain(run->sampler, take_record, sources);
}

bool sources_drain_ring(struct sources *sources)
{
    const struct source_run *run = &sources->run;
    const bool is_empty = drain_ring(&sources->run, false);
    for (enum thread_activity activity = 0; activity < THREAD_ACTIVITY_COUNT; activity++) {
        const struct sample loss = {SAMPLE_LOST, sources->kinds_by_activity[activity],
                                    .count = sampler_take_lost(run->sampler, activity)};
        if (loss.count > 0)
            (void)run->sink.take(run->sink.context, NULL, &loss);
    }
    return is_empty;
}

int sources_init(struct sources *sources, const struct source_run *run)
{
    *sources = (struct sources){.run = *run};
    sources->run.drain_ring = drain_ring;
    SOURCE_FOREACH(kind, run->kinds) {
        for (enum thread_activity activity = 0; activity < THREAD_ACTIVITY_COUNT; activity++)
            if (source_of[kind]->activities & ACTIVITY_BIT(activity))
                sources->kinds_by_activity[activity] |= EVENT_BIT(kind);
        if (source_of[kind]->state_bytes && !(sources->run.states[kind] = calloc(1, source_of[kind]->state_bytes)))
            return -ENOMEM;
    }
    return 0;
}

int sources_start(struct sources *sources, struct text *why)
{
    int result = 0;
    SOURCE_FOREACH(kind, sources->run.kinds)
        if (source_of[kind]->start && result == 0)
            result = source_of[kind]->start(&sources->run, sources->run.states[kind], why);
    return result;
}

void sources_stop(struct sources *sources)
{
    SOURCE_FOREACH(kind, sources->run.kinds)
        if (source_of[kind]->stop && sources->run.states[kind])
            source_of[kind]->stop(&sources->run, sources->run.states[kind]);
}

void sources_done(struct sources *sources)
{
    SOURCE_FOREACH(kind, sources->run.kinds) {
        if (source_of[kind]->free && sources->run.states[kind])
            source_of[kind]->free(sources->run.states[kind]);
        free(TAKE(sources->run.states[kind]));
    }
    text_done(&sources->run.news);
    ARRAY_DONE(&sources->run.processes);
}

static int take_event(void *context, const struct nettrace_event *event)
{
    struct source_process *process = context;
    int result = 0;
    event_rations_spend(&process->rations, EVENT_BIT(event->id == RUNTIME_EVENT_THROWN ? EVENT_EXCEPTION : EVENT_ALLOC),
                        1);
    SOURCE_FOREACH(kind, process->kinds)
        if (source_of[kind]->take_event && result == 0)
            result = source_of[kind]->take_event(process, process->states[kind], event);
    return result;
}

static void take_loss(void *context, uint64_t count)
{
    struct source_process *process = context;
    event_rations_spend(&process->rations, process->streamed_kinds, count);
    SOURCE_FOREACH(kind, process->streamed_kinds)
        if (source_of[kind]->take_loss)
            source_of[kind]->take_loss(process, process->states[kind], count);
}

static void free_states(struct source_process *process)
{
    for (size_t kind = 0; kind < COUNT_OF(process->states); kind++)
        free(TAKE(process->states[kind]));
}

/* One that joins later may be gone again soon, so it pays for its types only once a sample asks for them. */
static int begin_awaits(const struct source_run *run, struct source_process *process)
{
    const struct live_process *live = process->diagnostics->process;
    struct sampler *sampler = sampler_follows_awaits(run->sampler) ? run->sampler : NULL;
    if (live->pid_fd < 0 || (!sampler && !sources_needs(run->kinds).awaits))
        return 0;
    const int result = await_model_new(live, process->model, sampler, &process->awaits);
    if (result == 0 && run->is_rationed)
        await_model_be_patient(process->awaits);
    if (result == 0 && !run->started_at)
        (void)await_model_learn(process->awaits, clock_now() + LONGEST_FIRST_SCAN);
    return result;
}

int sources_add(struct sources *sources, struct source_process *process)
{
    struct source_run *run = &sources->run;
    bool has_memory = true;
    process->kinds = process->kinds ? process->kinds & run->kinds : run->kinds;
    SOURCE_FOREACH(kind, process->kinds)
        if (source_of[kind]->process_state_bytes)
            has_memory &= (process->states[kind] = calloc(1, source_of[kind]->process_state_bytes)) != NULL;
    if (!has_memory || ARRAY_PUSH(&run->processes, process) < 0) {
        free_states(process);
        return -ENOMEM;
    }
    process->run = run;
    process->is_sampled = true;
    runtime_events_init(&process->events, process->diagnostics,
                        (struct runtime_events_listener){take_event, take_loss, process});
    process->rations.counted_until = clock_now();
    process->events.next_try = run->is_rationed ? clock_now() + AGE_FOR_EVENTS : 0;
    int first_error = begin_awaits(run, process);
    SOURCE_FOREACH(kind, process->kinds) {
        const int result =
            source_of[kind]->begin_process ? source_of[kind]->begin_process(process, process->states[kind]) : 0;
        first_error = first_error ? first_error : result;
    }
    return first_error;
}

void sources_end(struct source_process *process)
{
    if (!process->is_sampled)
        return;
    process->is_sampled = false;
    SOURCE_FOREACH(kind, process->kinds)
        if (source_of[kind]->end_process)
            source_of[kind]->end_process(process->states[kind]);
    event_stream_stop(&process->events.stream);
    if (process->awaits)
        await_model_end(process->awaits);
}

bool sources_are_done_with(const struct source_process *process)
{
    return !process->run || process->events.stream.state == STREAM_CLOSED;
}

void sources_remove(struct source_process *process)
{
    struct source_run *run = process->run;
    if (!run)
        return;
    sources_end(process);
    runtime_events_done(&process->events);
    await_model_free(TAKE(process->awaits));
    SOURCE_FOREACH(kind, process->kinds)
        if (source_of[kind]->free_process)
            source_of[kind]->free_process(process->states[kind]);
    free_states(process);
    ARRAY_FOREACH(listed, &run->processes)
        if (*listed == process)
            *listed = run->processes.items[--run->processes.count];
    process->run = NULL;
}

uint64_t sources_next_time(const struct sources *sources)
{
    uint64_t next = sources->has_backlog ? 0 : UINT64_MAX;
    SOURCE_FOREACH(kind, sources->run.kinds)
        if (source_of[kind]->poll)
            next = MIN(next, sources->next_polls[kind]);
    ARRAY_FOREACH(process, &sources->run.processes)
        if (!sources->run.is_rationed && runtime_events_are_awaited(&(*process)->events))
            return MIN(next, clock_now() + RETRY_WHILE_AWAITED);
    return next;
}

void sources_poll(struct sources *sources, bool is_last)
{
    sources->run.is_ending = is_last;
    SOURCE_FOREACH(kind, sources->run.kinds) {
        if (!source_of[kind]->poll || (!is_last && clock_now() < sources->next_polls[kind]))
            continue;
        const uint64_t used_before = sources->run.is_rationed ? clock_read(CLOCK_THREAD_CPUTIME_ID) : 0;
        sources->next_polls[kind] = source_of[kind]->poll(&sources->run, sources->run.states[kind]);
        if (!sources->run.is_rationed)
            continue;
        struct ration *ration = &sources->poll_rations[kind];
        ration_spend(ration, clock_now(), (clock_read(CLOCK_THREAD_CPUTIME_ID) - used_before) * CORE_PER_POLLING);
        sources->next_polls[kind] = MAX(sources->next_polls[kind], ration_next_time(ration, POLL_RATION_SPAN));
    }
}

static void start_events(struct source_process *process, unsigned kinds)
{
    struct ipc_tracing tracing = {0};
    SOURCE_FOREACH(kind, kinds)
        if (source_of[kind]->subscribe)
            source_of[kind]->subscribe(module_runtime_version(process_model_runtime(process->model)), &tracing);
    if (!tracing.keywords || !runtime_events_try_start(&process->events, tracing))
        return;
    process->streamed_kinds = kinds;
    (void)epoll_ctl(process->run->epoll_fd, EPOLL_CTL_ADD, process->events.stream.events.fd,
                    &(struct epoll_event){.events = EPOLLIN});
}

/* Gives the kinds that may be asked for now. A stream cannot be changed, so one with other kinds is ended. */
static unsigned ration_events(struct source_process *process)
{
    struct event_stream *stream = &process->events.stream;
    const bool is_open = stream->state == STREAM_OPEN;
    const unsigned allowed = event_rations_allow(&process->rations, process->kinds & EVENT_KINDS_OF_RUNTIME,
                                                 is_open ? process->streamed_kinds : 0, clock_now());
    if (is_open && allowed != process->streamed_kinds)
        event_stream_stop(stream);
    runtime_events_renew(&process->events);
    return allowed;
}

void sources_drain_events(struct sources *sources)
{
    sources->has_backlog = false;
    const uint64_t next_poll = sources_next_time(sources);
    for (size_t i = 0; i < sources->run.processes.count; i++) {
        struct source_process *process = sources->run.processes.items[i];
        if (process->awaits && process->is_sampled)
            await_model_advance(process->awaits, next_poll);
        const bool is_rationed = sources->run.is_rationed && process->is_sampled;
        const unsigned kinds = is_rationed ? ration_events(process) : process->kinds;
        if (process_model_runtime(process->model))
            start_events(process, kinds);
        sources->has_backlog |= event_stream_advance(&process->events.stream);
    }
}

void sources_pause_events(struct sources *sources)
{
    for (size_t i = 0; i < sources->run.processes.count; i++)
        runtime_events_pause(&sources->run.processes.items[i]->events);
}

void sources_finish_events(struct sources *sources)
{
    ARRAY_FOREACH(process, &sources->run.processes)
        event_stream_stop(&(*process)->events.stream);
    for (size_t i = 0; i < sources->run.processes.count; i++)
        (void)event_stream_finish(&sources->run.processes.items[i]->events.stream, -1);
    SOURCE_FOREACH(kind, sources->run.kinds)
        if (source_of[kind]->finish)
            source_of[kind]->finish(&sources->run, sources->run.states[kind]);
}

bool sources_lack_awaits(const struct sources *sources)
{
    ARRAY_FOREACH(process, &sources->run.processes)
        if ((*process)->awaits && !await_model_obstacle((*process)->awaits))
            return false;
    return sources->run.kinds == EVENT_BIT(EVENT_AWAIT);
}

void sources_describe(const struct sources *sources, struct text *lines)
{
    if (sources->run.follows_awaits && !sampler_follows_awaits(sources->run.sampler))
        text_add(lines, "no awaiting callers or endpoints: they need Linux 6.1 or later\n");
    SOURCE_FOREACH(kind, sources->run.kinds) {
        if (source_of[kind]->describe)
            source_of[kind]->describe(sources->run.states[kind], lines);
        sources_comment(sources, kind, lines);
    }
}

void sources_comment(const struct sources *sources, enum event_kind kind, struct text *lines)
{
    if (source_of[kind]->comment)
        source_of[kind]->comment(sources->run.states[kind], lines);
}

void sources_describe_process(const struct source_process *process, struct text *lines)
{
    const char *obstacle = process->awaits ? await_model_obstacle(process->awaits) : NULL;
    if (obstacle && process_model_runtime(process->model))
        text_printf(lines, "no awaiting callers or endpoints: %s\n", obstacle);
    SOURCE_FOREACH(kind, process->run ? process->kinds : 0) {
        if (source_of[kind]->describe_process)
            source_of[kind]->describe_process(process, process->states[kind], lines);
        if (source_of[kind]->subscribe)
            runtime_events_describe_gaps(&process->events, source_of[kind]->noun, lines);
    }
}
