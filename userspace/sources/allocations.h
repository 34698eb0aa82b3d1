/* The allocation samples and the collections of one process, from its runtime's events. */
#pragma once

#include "base/string_table.h"
#include "ipc/gc_events.h"
#include "symbolizer/clr/runtime.h"
#include "userspace/process/event_stream.h"

/* A sample; or else a report of lost events, which has only a time and an estimate of their bytes. */
struct allocation {
    uint64_t time, bytes;
    const char *type, *thread_name;
    struct cursor addresses; /* leaf first */
    bool is_cut;
    uint64_t lost_events;
};

struct allocation_receiver {
    void (*take)(void *context, void *owner, const struct allocation *allocation);
    void *context, *owner;
};

struct allocations {
    struct event_stream stream;
    struct gc_summary collections;
    struct allocation_receiver receiver; /* zero unless allocations are wanted */
    uint64_t next_try;
    bool was_paused;
    struct string_table thread_names;
    struct hash_map name_by_thread;   /* id + 1 */
    uint64_t event_count, byte_count; /* that have come */
    uint64_t latest_time, missing_bytes;
};

/* It must not move afterwards. */
void allocations_init(struct allocations *allocations, struct diagnostics *diagnostics);
/* Starts the session if the runtime is up, and gives whether it has just done so. */
bool allocations_try_start(struct allocations *allocations, struct clr_version version);
/* Takes the events so far and ends the session, which allocations_try_start() then begins anew. It blocks. */
void allocations_pause(struct allocations *allocations);
/* Whether the session is to start as soon as the runtime is up. */
bool allocations_are_awaited(const struct allocations *allocations);
/* Tells the user of the collections, and of what is missing. */
void allocations_report(const struct allocations *allocations);
void allocations_done(struct allocations *allocations);
