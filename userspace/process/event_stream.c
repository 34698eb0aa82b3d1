#include "userspace/process/event_stream.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"

#define CHUNK_BYTES (128 * KIB)
#define MAX_CHUNKS_AT_ONCE 32
/* A target must not be able to keep dnprof by never ceasing to send. */
#define MAX_FINISH_IN_PATIENCES 10

void event_stream_init(struct event_stream *stream, struct diagnostics *diagnostics, nettrace_handler_fn *handle,
                       void *context)
{
    *stream = (struct event_stream){.diagnostics = diagnostics,
                                    .events = IPC_EXCHANGE_IDLE,
                                    .stop = IPC_EXCHANGE_IDLE,
                                    .parser = {.handle = handle, .context = context}};
}

static void note_trouble(struct event_stream *stream, const char *trouble)
{
    if (trouble && stream->trouble.length == 0)
        text_add(&stream->trouble, trouble);
}

static void close_stream(struct event_stream *stream, const char *trouble)
{
    ipc_exchange_end(&stream->events);
    ipc_exchange_end(&stream->stop);
    stream->state = STREAM_CLOSED;
    note_trouble(stream, trouble);
}

int event_stream_start(struct event_stream *stream, const struct ipc_tracing *tracing, uint64_t patience)
{
    AUTO_TEXT struct text payload = {0};
    ipc_encode_tracing(tracing, &payload);
    stream->patience = patience;
    stream->state = STREAM_STARTING;
    const int result = diagnostics_send(stream->diagnostics, IPC_COLLECT_TRACING,
                                        cursor_over(payload.bytes, payload.length), patience, &stream->events);
    if (result < 0)
        close_stream(stream, text_string(&stream->diagnostics->trouble));
    return result;
}

void event_stream_stop(struct event_stream *stream)
{
    stream->wants_stop = true;
    if (stream->state == STREAM_IDLE)
        stream->state = STREAM_CLOSED;
    if (stream->state != STREAM_OPEN)
        return;
    const int result = diagnostics_send(stream->diagnostics, IPC_STOP_TRACING,
                                        cursor_over(&stream->id, sizeof(stream->id)), 0, &stream->stop);
    stream->state = STREAM_STOPPING;
    stream->deadline = clock_now() + stream->patience;
    /* After any other failure the runtime is on its way out, and ends the stream by itself. */
    if (result == -EMFILE)
        close_stream(stream, "there was no descriptor left with which to ask for the last events");
}

/* After damage the stream is still stopped and read to its end, so that the runtime closes it in good order.
 */
static void feed(struct event_stream *stream, struct cursor bytes)
{
    const int result = stream->trouble.length > 0 ? 0 : nettrace_feed(&stream->parser, bytes);
    stream->deadline = clock_now() + stream->patience;
    if (result == -EFBIG || result == -ENOMEM)
        note_trouble(stream, "the events passed a limit of size, and were read up to there");
    else if (result < 0)
        note_trouble(stream, "the event stream is malformed, and was read up to the damage");
    if (result < 0 || stream->wants_stop)
        event_stream_stop(stream);
}

static void take_reply(struct event_stream *stream)
{
    struct cursor payload;
    const int result = ipc_exchange_poll(&stream->events, &payload);
    if (result == -EAGAIN)
        return;
    if (result < 0 || payload.left < sizeof(stream->id)) {
        close_stream(stream, result == -EREMOTEIO ? "the runtime refused the event stream"
                                                  : "the diagnostics socket does not answer");
        return;
    }
    stream->id = cursor_field(payload, 0, 8);
    stream->state = STREAM_OPEN;
    feed(stream, cursor_at(cursor_over(stream->events.reply.bytes, stream->events.reply.length),
                           IPC_HEADER_BYTES + payload.left));
}

static void give_up(struct event_stream *stream)
{
    const bool is_stopped = live_process_is_stopped(stream->diagnostics->process);
    stream->has_stopped_answering = !stream->parser.has_ended && !is_stopped;
    if (stream->has_stopped_answering)
        note_trouble(stream,
                     "the process has stopped answering since dnprof asked for its events: check that it works");
    close_stream(stream, stream->parser.has_ended ? NULL : "the process is stopped, and did not send its last events");
}

bool event_stream_advance(struct event_stream *stream)
{
    if (stream->state == STREAM_STARTING)
        take_reply(stream);
    for (unsigned i = 0; stream->state == STREAM_OPEN || stream->state == STREAM_STOPPING; i++) {
        if (i == MAX_CHUNKS_AT_ONCE)
            return true;
        uint8_t chunk[CHUNK_BYTES];
        const ssize_t count = recv(stream->events.fd, chunk, sizeof(chunk), 0);
        if (count > 0)
            feed(stream, cursor_over(chunk, (size_t)count));
        else if (count == 0 || errno != EAGAIN)
            close_stream(stream, stream->parser.has_ended ? NULL : "the event stream was cut short");
        else if (stream->state == STREAM_STOPPING && clock_now() >= stream->deadline)
            give_up(stream);
        else
            break;
    }
    return false;
}

static bool await_state(struct event_stream *stream, enum event_stream_state least, int cancel_fd)
{
    const uint64_t limit = clock_now() + MAX_FINISH_IN_PATIENCES * stream->patience;
    for (; stream->state < least; (void)event_stream_advance(stream)) {
        struct pollfd sources[] = {{.fd = stream->events.fd, .events = POLLIN}, {.fd = cancel_fd, .events = POLLIN}};
        (void)poll(
            sources, COUNT_OF(sources),
            clock_milliseconds_until(stream->state == STREAM_STARTING ? stream->events.deadline : stream->deadline));
        if (sources[1].revents) {
            close_stream(stream, "it was interrupted");
            return false;
        }
        if (clock_now() > limit)
            close_stream(stream, "the process did not end its events");
    }
    return true;
}

bool event_stream_await_reply(struct event_stream *stream, int cancel_fd)
{
    return await_state(stream, STREAM_OPEN, cancel_fd);
}

bool event_stream_finish(struct event_stream *stream, int cancel_fd)
{
    event_stream_stop(stream);
    return await_state(stream, STREAM_CLOSED, cancel_fd);
}

void event_stream_done(struct event_stream *stream)
{
    close_stream(stream, NULL);
    nettrace_done(&stream->parser);
    text_done(&stream->trouble);
}
