/* Holds a cost to an average. What has not been spent is saved, up to a limit, and what is overspent is owed. */
#pragma once

#include <stdint.h>

#include "base/clock.h"
#include "base/macros.h"

/* It is kept as a time, so that it needs no refilling. A zeroed ration has saved all that it can. */
struct ration {
    uint64_t paid_at; /* when all that has been spent will have been earned */
};

/* `cost` is the time that it takes to earn what has just been spent. */
static inline void ration_spend(struct ration *ration, uint64_t now, uint64_t cost)
{
    ration->paid_at = MAX(ration->paid_at, now) + cost;
}

/* From when on something is left of it, if it may save for `span`. */
static inline uint64_t ration_next_time(const struct ration *ration, uint64_t span)
{
    return ration->paid_at - MIN(ration->paid_at, span);
}
