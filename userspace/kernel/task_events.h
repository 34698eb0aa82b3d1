/* The kernel's notices of new executable mappings, and of each process's fork, exec and exit, from all CPUs, put in
 * order of time. */
#pragma once

#include <sys/types.h>

#include "symbolizer/target.h"

#define TASK_NAME_BYTES 16

enum task_event_kind {
    TASK_EVENT_MAPPING,
    TASK_EVENT_EXEC,
    TASK_EVENT_FORK,
    TASK_EVENT_EXIT, /* of the main thread */
    TASK_EVENT_LOSS, /* some events, of any process, have been dropped */
};

struct task_event {
    enum task_event_kind kind;
    uint64_t time;
    pid_t pid;
    pid_t parent;               /* of a fork */
    char name[TASK_NAME_BYTES]; /* of the program, at an exec */
    struct mapping mapping;
};

struct task_events;

/* Says whether an event of a process is wanted. */
typedef bool task_filter_fn(void *context, const struct task_event *event);

int task_events_new(task_filter_fn *is_wanted, void *context, struct task_events **ret_events);
void task_events_free(struct task_events *events);
/* Readable when a buffer is filling up. */
int task_events_fd(const struct task_events *events);
/* Queues all that has happened so far. */
void task_events_collect(struct task_events *events);
/* The next queued event if it is no later than `time`, else NULL. Valid until the next collection. */
const struct task_event *task_events_next(struct task_events *events, uint64_t time);
