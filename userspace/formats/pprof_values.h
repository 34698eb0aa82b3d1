/* What the numbers of a pprof file's samples mean. Tools differ in which columns they write, and in where they put the
 * rate. */
#pragma once

#include "pprof.pb-c.h"
#include "userspace/formats/pprof_kinds.h"

/* How the values of a sample become the count and the amount of one kind of event. */
struct pprof_values {
    enum event_kind event;
    size_t count, amount; /* columns */
    uint64_t unit;        /* of the amount's column, in nanoseconds or bytes */
    struct pprof_extent extent;
    bool has_times;       /* every sample of the kind has valid moments */
    bool has_made_counts; /* the file has none that are in proportion to the amounts */
};

/* Finds the kinds of a file, checks every sample's values, and returns the number of kinds. `strings` are the
 * message's, NUL-ended. It gives no reason for -EBADMSG. */
int pprof_values_find(const Pprof__Profile *message, const char *const *strings,
                      struct pprof_values ret_kinds[EVENT_KIND_COUNT], struct text *why);
/* A sample with only its count and its amount. */
struct profile_sample pprof_values_read(const struct pprof_values *values, const Pprof__Sample *sample);
