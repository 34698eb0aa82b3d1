/* Makes a sample of each collection from the runtime's events: the stack that triggered it, its generation and reason
 * as the leaf, and its pause as the amount. */
#pragma once

#include "ipc/gc_events.h"
#include "userspace/sources/source.h"

/* An event whose stack is kept. */
struct trigger {
    uint64_t thread, time;
    struct text stack;
};

struct collection {
    struct trigger trigger;
    struct text leaf; /* empty if there is no such collection */
    bool is_counted;
};

/* A zeroed one is ready for use. */
struct collections {
    struct gc_summary summary;
    struct trigger latest;
    struct collection blocking, background;
};

void collections_subscribe(struct ipc_tracing *tracing);
/* Passes over the events that say nothing of collections. */
int collections_take_event(struct collections *collections, struct source_process *process,
                           const struct nettrace_event *event);
/* For when the runtime has dropped events: those that follow may be of another collection. */
void collections_forget(struct collections *collections);
/* Appends a line that counts them. */
void collections_describe(const struct collections *collections, const struct source_process *process,
                          struct text *lines);
void collections_done(struct collections *collections);
