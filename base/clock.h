/* Times are nanoseconds of CLOCK_MONOTONIC, the clock of samples, task events and jitdumps. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECONDS(count) ((uint64_t)(count)*1000000U)
#define SECONDS(count) (MILLISECONDS(count) * 1000U)

static inline uint64_t clock_now(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return SECONDS(now.tv_sec) + (uint64_t)now.tv_nsec;
}

/* A time-out for poll(), rounded up so that the deadline has passed on return. */
static inline int clock_milliseconds_until(uint64_t deadline)
{
    const uint64_t now = clock_now();
    return deadline > now ? (int)((deadline - now + MILLISECONDS(1) - 1) / MILLISECONDS(1)) : 0;
}

/* What must be added to a time to make it nanoseconds since 1970. It changes when the wall clock is stepped. */
static inline uint64_t clock_wall_offset(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    return SECONDS(now.tv_sec) + (uint64_t)now.tv_nsec - clock_now();
}

static inline double clock_in_seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / (double)SECONDS(1);
}
