/* Finds a method of the application that keeps a core busy in short bursts, and hardly runs between them. */
#pragma once

#include "userspace/profile/blame.h"

struct spikes {
    uint32_t method;
    unsigned count;
    uint64_t samples;
    uint64_t first_start, first_end, last_start; /* from the profile's start */
    uint64_t total_length;
};

/* Of a profile of CPU time that has its times. `count` is 0 if there are none. */
struct spikes spikes_find(const struct blame *blame);
