/* Watches what share of the latest stretch of time has gone into some cost. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SLOWDOWN_MARKS 50

struct slowdown_mark {
    uint64_t time, cost;
};

struct slowdown {
    uint64_t span;
    unsigned max_percent;
    struct slowdown_mark marks[SLOWDOWN_MARKS + 2]; /* a ring, whose oldest is a span old or the start */
    unsigned oldest, newest;
};

void slowdown_init(struct slowdown *slowdown, uint64_t span, unsigned max_percent, uint64_t time);
/* The most that one span may cost. */
uint64_t slowdown_budget(const struct slowdown *slowdown);
/* `cost` is all since the start. Gives whether it is time to stop, which leaves some room for a late look. */
bool slowdown_is_near_limit(struct slowdown *slowdown, uint64_t time, uint64_t cost);
