/* The times of a sample, as its field `moments` in pprof.proto holds them. */
#pragma once

#include "pprof.pb-c.h"
#include "userspace/profile/profile.h"

/* Gives the field for each sample of a profile that has times, in the order of the samples; or NULL for lack of memory.
 * `origin` is the file's `time_nanos`. */
Pprof__Moments *pprof_moments_encode(const struct profile *profile, uint64_t origin, struct arena *storage);
/* Whether the lists are of one length, and add up to the sample's count and amount. */
bool pprof_moments_are_valid(const Pprof__Moments *moments, uint64_t count, uint64_t amount);
/* Adds a sample with its valid moments. If `period` is not 0, the counts in the file are of no use, and are made from
 * the amounts. */
int pprof_moments_add(const Pprof__Moments *moments, uint64_t origin, uint64_t period, struct profile_sample sample,
                      struct profile *profile);
