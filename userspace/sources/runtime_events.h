/* The one event stream that the sources have with a process's runtime. It is opened as soon as the runtime is up, and
 * again after a pause. */
#pragma once

#include "base/string_table.h"
#include "userspace/process/event_stream.h"
#include "userspace/stacks/sample.h"

#define RUNTIME_EVENT_THROWN 80U

struct runtime_events_listener {
    nettrace_handler_fn *take_event;
    nettrace_loss_fn *take_loss;
    void *context;
};

struct runtime_events {
    struct runtime_events_listener listener;
    struct event_stream stream;
    uint64_t next_try; /* 0 before the first */
    uint64_t taken_count, lost_count;
    bool was_paused;
    struct string_table thread_names;
    struct hash_map thread_by_inner_id; /* the id of its name + 1, and above that its tid */
};

/* It must not move afterwards. */
void runtime_events_init(struct runtime_events *events, struct diagnostics *diagnostics,
                         struct runtime_events_listener listener);
/* Opens the stream if the runtime is up, and gives whether it has just done so. It chooses the size of the buffer. */
bool runtime_events_try_start(struct runtime_events *events, struct ipc_tracing tracing);
/* Whether the stream is to be opened as soon as the runtime is up. */
bool runtime_events_are_awaited(const struct runtime_events *events);
/* Whether the runtime has sent any. */
bool runtime_events_have_answered(const struct runtime_events *events);
/* Takes the events so far and closes the stream, which runtime_events_try_start() then opens anew. It blocks. */
void runtime_events_pause(struct runtime_events *events);
/* Lets a stream that has closed be opened again; after a trouble, only a while later. One whose runtime has stopped
 * answering stays closed. */
void runtime_events_renew(struct runtime_events *events);
/* Whether a thread of that name is one with which the runtime sends the events, and so works for dnprof. */
bool runtime_events_are_sent_by(const struct runtime_events *events, const char *thread_name);
/* Makes `sample` one walked sample, with the event's time, thread and stack. */
int runtime_events_fill_sample(struct runtime_events *events, const struct nettrace_event *event,
                               struct sample *sample);
/* Appends a line for each reason why events are missing. `noun` is what they are called. */
void runtime_events_describe_gaps(const struct runtime_events *events, const char *noun, struct text *lines);
void runtime_events_done(struct runtime_events *events);
