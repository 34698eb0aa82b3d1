#include "userspace/sources/runtime_events.h"

#include "base/clock.h"
#include "ipc/gc_events.h"

#define BUFFER_MEGABYTES 32
#define PATIENCE SECONDS(3)
#define PAUSE_AFTER_TROUBLE SECONDS(60)
#define TRY_INTERVAL MILLISECONDS(5)
#define MAX_STACK_BYTES (EVENT_MAX_FRAMES * sizeof(uint64_t))

static int take_event(void *context, const struct nettrace_event *event)
{
    struct runtime_events *events = context;
    events->taken_count++;
    return events->listener.take_event(events->listener.context, event);
}

static void take_loss(void *context, uint64_t count)
{
    struct runtime_events *events = context;
    events->lost_count += count;
    events->listener.take_loss(events->listener.context, count);
}

static void init_stream(struct runtime_events *events, struct diagnostics *diagnostics)
{
    event_stream_init(&events->stream, diagnostics, take_event, events);
    events->stream.parser.note_loss = take_loss;
}

void runtime_events_init(struct runtime_events *events, struct diagnostics *diagnostics,
                         struct runtime_events_listener listener)
{
    *events = (struct runtime_events){.listener = listener};
    init_stream(events, diagnostics);
}

bool runtime_events_try_start(struct runtime_events *events, struct ipc_tracing tracing)
{
    const struct live_process *process = events->stream.diagnostics->process;
    if (events->stream.state != STREAM_IDLE || clock_now() < events->next_try)
        return false;
    events->next_try = clock_now() + TRY_INTERVAL;
    /* What can never work is tried at once, so that the stream has the reason. */
    if (diagnostics_check_support(events->stream.diagnostics) == 0 &&
        (live_process_is_stopped(process) || diagnostics_has_started(process) <= 0))
        return false;
    tracing.buffer_megabytes = BUFFER_MEGABYTES;
    return event_stream_start(&events->stream, &tracing, PATIENCE) == 0;
}

bool runtime_events_are_awaited(const struct runtime_events *events)
{
    return events->next_try && events->stream.state == STREAM_IDLE;
}

bool runtime_events_have_answered(const struct runtime_events *events)
{
    return events->stream.parser.has_header || events->was_paused;
}

void runtime_events_pause(struct runtime_events *events)
{
    struct event_stream *stream = &events->stream;
    if (stream->state == STREAM_IDLE || stream->wants_stop || stream->trouble.length > 0)
        return;
    (void)event_stream_finish(stream, -1);
    event_stream_done(stream);
    init_stream(events, stream->diagnostics);
    events->was_paused = true;
}

void runtime_events_renew(struct runtime_events *events)
{
    struct event_stream *stream = &events->stream;
    if (stream->state != STREAM_CLOSED || stream->has_stopped_answering)
        return;
    events->next_try = clock_now() + (stream->trouble.length > 0 ? PAUSE_AFTER_TROUBLE : 0);
    runtime_events_done(events);
    init_stream(events, stream->diagnostics);
}

bool runtime_events_are_sent_by(const struct runtime_events *events, const char *thread_name)
{
    return events->stream.events.fd >= 0 && strcmp(thread_name, DIAGNOSTICS_THREAD_NAME) == 0;
}

/* An event has the thread's id in the process's own pid namespace. */
static int find_thread(struct runtime_events *events, uint64_t inner_id, struct sample *sample)
{
    uint64_t known = hash_map_number(&events->thread_by_inner_id, inner_id);
    if (!known) {
        AUTO_TEXT struct text name = {0};
        uint32_t name_id;
        const pid_t tid = live_process_identify_thread(events->stream.diagnostics->process, (pid_t)inner_id, &name);
        if (events->thread_by_inner_id.count >= NETTRACE_MAX_IDS)
            return -EFBIG;
        if (string_table_intern(&events->thread_names, text_string(&name), &name_id) < 0)
            return -ENOMEM;
        known = (uint64_t)tid << 32 | (name_id + 1);
        if (hash_map_set_number(&events->thread_by_inner_id, inner_id, known) < 0)
            return -ENOMEM;
    }
    sample->tid = (pid_t)(known >> 32);
    sample->thread_name = string_table_get(&events->thread_names, (uint32_t)known - 1);
    return 0;
}

int runtime_events_fill_sample(struct runtime_events *events, const struct nettrace_event *event, struct sample *sample)
{
    const struct live_process *process = events->stream.diagnostics->process;
    struct cursor stack = event->stack;
    sample->form = SAMPLE_WALKED;
    sample->time = MIN(event->time - process->clock_shift, clock_now());
    sample->pid = process->pid;
    sample->inner_tid = (pid_t)event->thread;
    sample->count = 1;
    sample->is_cut = stack.left >= MAX_STACK_BYTES;
    sample->addresses = cursor_split(&stack, MIN(stack.left, MAX_STACK_BYTES));
    return find_thread(events, event->thread, sample);
}

void runtime_events_describe_gaps(const struct runtime_events *events, const char *noun, struct text *lines)
{
    if (events->was_paused)
        text_printf(lines, "%s are missing for the time in which dnprof was suspended or blocked\n", noun);
    if (events->stream.trouble.length > 0)
        text_printf(lines, "%s are missing: %s\n", noun, text_string(&events->stream.trouble));
    else if (!runtime_events_have_answered(events))
        text_printf(lines, "%s are missing: it is not a .NET process, or is stopped, or has not finished starting\n",
                    noun);
}

void runtime_events_done(struct runtime_events *events)
{
    event_stream_done(&events->stream);
    string_table_done(&events->thread_names);
    hash_map_done(&events->thread_by_inner_id);
}
