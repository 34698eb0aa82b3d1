/* The kinds of event that a profile can be of. */
#pragma once

#include <stdbool.h>

/* A row for each kind that `--event` takes: its constant, its name, its title, its unit, and the names that pprof has
 * for its count and its amount. Its samples come from `NAME_source`, in sources/NAME.c. Captures hold a kind by its
 * place here, so new rows go last. */
#define SAMPLED_EVENT_KINDS(ROW)                                                                                       \
    ROW(EVENT_CPU, cpu, "CPU time", UNIT_PERIODS, "samples", "cpu")                                                    \
    ROW(EVENT_WALL, wall, "Elapsed time", UNIT_PERIODS, "samples", "wall")                                             \
    ROW(EVENT_ALLOC, alloc, "Allocations", UNIT_BYTES, "samples", "alloc_space")                                       \
    ROW(EVENT_AWAIT, await, "Pending awaits", UNIT_NANOSECONDS, "samples", "await")                                    \
    ROW(EVENT_LOCK, lock, "Waits for locks", UNIT_NANOSECONDS, "samples", "lock")                                      \
    ROW(EVENT_EXCEPTION, exception, "Exceptions", UNIT_COUNT, "samples", "exceptions")                                 \
    ROW(EVENT_GC, gc, "Pauses for collections", UNIT_NANOSECONDS, "collections", "gc_pause")                           \
    ROW(EVENT_CALLS, calls, "Calls", UNIT_COUNT, "samples", "calls")

/* The same for those that only come from a heap snapshot or another tool's file. */
#define OTHER_EVENT_KINDS(ROW)                                                                                         \
    ROW(EVENT_HEAP, heap, "Live objects", UNIT_BYTES, "inuse_objects", "inuse_space")                                  \
    ROW(EVENT_CONTENTION, contention, "Contention", UNIT_NANOSECONDS, "contentions", "delay")                          \
    ROW(EVENT_UNKNOWN, unknown, "Samples", UNIT_NONE, "samples", "")

#define EVENT_KIND_CONSTANT(constant, ...) constant,
#define EVENT_KIND_ONE(...) +1 // NOLINT(bugprone-macro-parentheses): a term of a sum

enum event_kind {
    SAMPLED_EVENT_KINDS(EVENT_KIND_CONSTANT) OTHER_EVENT_KINDS(EVENT_KIND_CONSTANT) EVENT_KIND_COUNT
};

enum {
    SAMPLED_EVENT_KIND_COUNT = 0 SAMPLED_EVENT_KINDS(EVENT_KIND_ONE)
};

/* A set of kinds is an unsigned with these bits. */
#define EVENT_BIT(kind) (1U << (kind))
#define EVENT_FOREACH(kind, kinds)                                                                                     \
    for (enum event_kind kind = 0; (kind) < EVENT_KIND_COUNT; (kind)++)                                                \
        if ((kinds)&EVENT_BIT(kind))

/* Those whose samples are a runtime's events: they come at no chosen rate, and too late to tell their request. */
#define EVENT_KINDS_OF_RUNTIME (EVENT_BIT(EVENT_ALLOC) | EVENT_BIT(EVENT_EXCEPTION) | EVENT_BIT(EVENT_GC))

/* What the amount of a sample is. */
enum event_unit {
    UNIT_PERIODS,     /* nanoseconds, in proportion to the count: the kind is sampled at a rate */
    UNIT_NANOSECONDS, /* of any length */
    UNIT_BYTES,
    UNIT_COUNT, /* the count itself: every event is a sample, and the name of the amount says what is counted */
    UNIT_NONE,  /* there are only bare counts, as in folded text */
};

struct event_kind_facts {
    const char *name, *title;
    enum event_unit unit;
    const char *pprof_count, *pprof_amount;
};

extern const struct event_kind_facts event_kinds[EVENT_KIND_COUNT];

/* Whether one of them is sampled at a rate. */
bool event_kinds_have_rate(unsigned kinds);
/* What the count of a sample counts: `samples`, or a word such as `exceptions`. */
const char *event_kind_counted(enum event_kind kind);
