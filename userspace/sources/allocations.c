#include "userspace/sources/allocations.h"

#include <inttypes.h>

#include "base/clock.h"
#include "userspace/support/message.h"

#define BUFFER_MEGABYTES 32
#define PATIENCE SECONDS(3)
#define TRY_INTERVAL MILLISECONDS(5)
#define FIRST_MAJOR_WITH_SAMPLING 10
#define NOMINAL_BYTES_PER_EVENT (100 * KIB)

static const char *thread_name(struct allocations *allocations, uint64_t thread)
{
    const uint64_t known = hash_map_number(&allocations->name_by_thread, thread);
    uint32_t id = (uint32_t)known - 1;
    if (!known) {
        AUTO_TEXT struct text name = {0};
        live_process_add_thread_name(allocations->stream.diagnostics->process, (pid_t)thread, &name);
        if (string_table_intern(&allocations->thread_names, text_string(&name), &id) < 0 ||
            hash_map_set_number(&allocations->name_by_thread, thread, id + 1) < 0)
            return "";
    }
    return string_table_get(&allocations->thread_names, id);
}

static int take_event(void *context, const struct nettrace_event *event)
{
    struct allocations *allocations = context;
    AUTO_TEXT struct text type = {0};
    const uint64_t bytes = gc_event_read_allocation(event, &type);
    allocations->event_count++;
    allocations->byte_count += bytes;
    allocations->latest_time = MIN(event->time - allocations->stream.diagnostics->process->clock_shift, clock_now());
    if (bytes == 0)
        return gc_summary_add(&allocations->collections, event);
    if (allocations->name_by_thread.count >= NETTRACE_MAX_IDS)
        return -EFBIG;
    struct cursor stack = event->stack;
    const struct allocation allocation = {
        .time = allocations->latest_time,
        .bytes = bytes,
        .type = text_string(&type),
        .thread_name = thread_name(allocations, event->thread),
        .addresses = cursor_split(&stack, MIN(stack.left, EVENT_MAX_FRAMES * sizeof(uint64_t))),
        .is_cut = event->stack.left >= EVENT_MAX_FRAMES * sizeof(uint64_t),
    };
    allocations->receiver.take(allocations->receiver.context, allocations->receiver.owner, &allocation);
    return 0;
}

/* The runtime tells only how many events it has dropped, and not of which kinds. Each is taken to stand for as many
 * bytes as the average event so far. */
static void take_loss(void *context, uint64_t count)
{
    struct allocations *allocations = context;
    const struct allocation loss = {
        .time = allocations->latest_time ? allocations->latest_time : clock_now(),
        .bytes = count * (allocations->byte_count > 0 ? allocations->byte_count / allocations->event_count
                                                      : NOMINAL_BYTES_PER_EVENT),
        .lost_events = count,
    };
    allocations->missing_bytes += loss.bytes;
    allocations->receiver.take(allocations->receiver.context, allocations->receiver.owner, &loss);
}

static void init_stream(struct allocations *allocations, struct diagnostics *diagnostics)
{
    event_stream_init(&allocations->stream, diagnostics, take_event, allocations);
    allocations->stream.parser.note_loss = take_loss;
}

void allocations_init(struct allocations *allocations, struct diagnostics *diagnostics)
{
    *allocations = (struct allocations){0};
    init_stream(allocations, diagnostics);
}

bool allocations_try_start(struct allocations *allocations, struct clr_version version)
{
    const struct live_process *process = allocations->stream.diagnostics->process;
    if (allocations->stream.state != STREAM_IDLE || clock_now() < allocations->next_try)
        return false;
    allocations->next_try = clock_now() + TRY_INTERVAL;
    if (live_process_is_stopped(process) || diagnostics_has_started(process) <= 0)
        return false;
    const bool has_sampling = version.major >= FIRST_MAJOR_WITH_SAMPLING;
    const struct ipc_tracing tracing = {
        .keywords = KEYWORD_GC | (has_sampling ? KEYWORD_ALLOCATION_SAMPLING : 0),
        .level = has_sampling ? LEVEL_INFORMATION : LEVEL_VERBOSE,
        .buffer_megabytes = BUFFER_MEGABYTES,
    };
    return event_stream_start(&allocations->stream, &tracing, PATIENCE) == 0;
}

void allocations_pause(struct allocations *allocations)
{
    struct event_stream *stream = &allocations->stream;
    if (stream->state == STREAM_IDLE || stream->wants_stop || stream->trouble.length > 0)
        return;
    (void)event_stream_finish(stream, -1);
    const uint64_t lost_events = stream->parser.lost_events;
    event_stream_done(stream);
    init_stream(allocations, stream->diagnostics);
    stream->parser.lost_events = lost_events;
    allocations->was_paused = true;
}

bool allocations_are_awaited(const struct allocations *allocations)
{
    return allocations->next_try && allocations->stream.state == STREAM_IDLE;
}

void allocations_report(const struct allocations *allocations)
{
    const struct event_stream *stream = &allocations->stream;
    const pid_t pid = stream->diagnostics->process->pid;
    AUTO_TEXT struct text collections = {0};
    gc_summary_describe(&allocations->collections, &collections);
    if (stream->parser.has_header)
        message("pid %d: %s", pid, text_string(&collections));
    if (allocations->was_paused)
        warning("pid %d: allocations are missing for the time in which dnprof was suspended or blocked", pid);
    if (stream->trouble.length > 0)
        warning("pid %d: allocations are missing: %s", pid, text_string(&stream->trouble));
    else if (!allocations->was_paused && !stream->parser.has_header)
        warning(
            "pid %d: allocations are missing: it is not a .NET process, or is stopped, or has not finished starting",
            pid);
    if (stream->parser.lost_events > 0)
        warning("pid %d: the runtime dropped %" PRIu64 " events, so the totals are too low by about %.1f MB", pid,
                stream->parser.lost_events, (double)allocations->missing_bytes / MIB);
}

void allocations_done(struct allocations *allocations)
{
    event_stream_done(&allocations->stream);
    gc_summary_done(&allocations->collections);
    string_table_done(&allocations->thread_names);
    hash_map_done(&allocations->name_by_thread);
}
