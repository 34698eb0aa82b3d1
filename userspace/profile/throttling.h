/* How often a cgroup has run out of its CPU time. A profile keeps that as a comment. */
#pragma once

#include "userspace/profile/profile.h"

struct throttling {
    uint64_t periods, throttled_periods;
    uint64_t nanoseconds;
};

void throttling_add_comment(struct throttling throttling, struct text *out);
/* Of several, that with the most throttled periods. Zeros if it has none. */
struct throttling throttling_of_profile(const struct profile *profile);
