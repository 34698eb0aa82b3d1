/* The runtime's events about allocations and collections. */
#pragma once

#include "ipc/nettrace.h"

#define KEYWORD_GC ((uint64_t)0x1)
#define KEYWORD_ALLOCATION_SAMPLING ((uint64_t)0x80000000000)
/* Types and their names, the walk of the heap, and the collection that it needs. */
#define KEYWORDS_HEAP_SNAPSHOT ((uint64_t)0x1980001)

enum {
    LEVEL_INFORMATION = 4,
    LEVEL_VERBOSE = 5,
    GC_GENERATIONS = 3,
    EVENT_MAX_FRAMES = 100, /* the runtime cuts a deeper stack at its root */
};

/* A zeroed one is empty. */
struct gc_summary {
    uint64_t collections[GC_GENERATIONS];
    uint64_t total_pause, longest_pause;
    struct hash_map suspended_at; /* by the thread that asked */
};

/* Passes over the events that say nothing of collections. */
int gc_summary_add(struct gc_summary *summary, const struct nettrace_event *event);
/* Appends the collections by generation, and their pauses. */
void gc_summary_describe(const struct gc_summary *summary, struct text *out);
void gc_summary_done(struct gc_summary *summary);

struct gc_start {
    unsigned generation;
    bool is_background;
    const char *reason;
};

/* That event comes from the thread that has caused the next collection, with its stack. */
bool gc_event_is_trigger(const struct nettrace_event *event);
/* False for any other event. */
bool gc_event_read_start(const struct nettrace_event *event, struct gc_start *ret_start);
/* The bytes that an allocation event stands for, and its type, appended. 0 for any other event, or a damaged one. */
uint64_t gc_event_read_allocation(const struct nettrace_event *event, struct text *type, uint64_t *ret_type_id);
/* Of such an event: `large`, `pinned`, or NULL for the ordinary heap. */
const char *gc_event_read_heap(const struct nettrace_event *event);
