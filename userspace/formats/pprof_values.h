/* What the numbers of a pprof file's samples mean. Tools differ in which columns they write, and in where they put the
 * rate. */
#pragma once

#include "pprof.pb-c.h"
#include "userspace/profile/profile.h"

/* How the values of a sample become a count and an amount. */
struct pprof_values {
    enum event_kind event;
    size_t count, amount; /* columns */
    uint64_t unit;        /* of the amount's column, in nanoseconds or bytes */
    uint64_t period;      /* in nanoseconds */
};

/* `strings` are the message's, NUL-ended. It checks every sample's values, and fails as pprof_merge() does. */
int pprof_values_init(struct pprof_values *values, const Pprof__Profile *message, const char *const *strings);
/* A sample with only its count and its amount. */
struct profile_sample pprof_values_read(const struct pprof_values *values, const Pprof__Sample *sample);
