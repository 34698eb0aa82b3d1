/* The events of a running process, from EventPipe. It advances in steps that never block, and it never asks for a
 * rundown, which can crash a runtime. If dnprof dies, the runtime ends the stream when it finds it closed. */
#pragma once

#include "ipc/nettrace.h"
#include "userspace/process/diagnostics.h"

enum event_stream_state {
    STREAM_IDLE,
    STREAM_STARTING,
    STREAM_OPEN,
    STREAM_STOPPING,
    STREAM_CLOSED,
};

struct event_stream {
    struct diagnostics *diagnostics;
    enum event_stream_state state;
    struct ipc_exchange events, stop;
    uint64_t id;
    uint64_t patience, deadline; /* for a reply, and for more bytes once it is stopping */
    bool wants_stop;
    struct nettrace parser;
    bool has_stopped_answering; /* since it was asked to end the stream, though it is running */
    struct text trouble;        /* why the events are not all there; empty if they are */
};

void event_stream_init(struct event_stream *stream, struct diagnostics *diagnostics, nettrace_handler_fn *handle,
                       void *context);
/* The runtime must have started. On failure the stream is closed, and has a trouble. */
int event_stream_start(struct event_stream *stream, const struct ipc_tracing *tracing, uint64_t patience);
/* Reads what has come, a bounded amount at a time. Gives whether more may be waiting. */
bool event_stream_advance(struct event_stream *stream);
/* Asks for the rest of the events. Advance the stream until it is closed. */
void event_stream_stop(struct event_stream *stream);
/* Both block, which the stream's patience bounds: until the runtime has answered, or until it has been stopped and is
 * closed. If `cancel_fd` becomes readable first they close it, and give false. */
bool event_stream_await_reply(struct event_stream *stream, int cancel_fd);
bool event_stream_finish(struct event_stream *stream, int cancel_fd);
void event_stream_done(struct event_stream *stream);
