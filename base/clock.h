/* Times are nanoseconds of the kernel's own CLOCK_MONOTONIC, which is the clock of samples and task events. A process
 * in a time namespace, be it dnprof or a target, sees that clock shifted. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECONDS(count) ((uint64_t)(count)*1000000U)
#define SECONDS(count) (MILLISECONDS(count) * 1000U)

/* What a time namespace adds to the kernel's clocks, modulo 2^64. */
struct clock_shift {
    uint64_t monotonic, since_boot;
};

extern struct clock_shift clock_own_shift;

/* Sets `clock_own_shift`. Call it before any time is taken. */
void clock_init(void);
/* Reads the `timens_offsets` file of a process. */
struct clock_shift clock_read_shift(int dir_fd, const char *path);

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now;
    (void)clock_gettime(clock, &now);
    return SECONDS(now.tv_sec) + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC) - clock_own_shift.monotonic;
}

/* A time-out for poll(), rounded up so that the deadline has passed on return. */
static inline int clock_milliseconds_until(uint64_t deadline)
{
    const uint64_t now = clock_now();
    return deadline > now ? (int)((deadline - now + MILLISECONDS(1) - 1) / MILLISECONDS(1)) : 0;
}

/* For less than a second. A signal cuts it short. */
static inline void clock_pause(uint64_t nanoseconds)
{
    (void)nanosleep(&(struct timespec){.tv_nsec = (long)nanoseconds}, NULL);
}

/* What must be added to a time to make it nanoseconds since 1970. It changes when the wall clock is stepped. */
static inline uint64_t clock_wall_offset(void)
{
    return clock_read(CLOCK_REALTIME) - clock_now();
}

static inline double clock_in_seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / (double)SECONDS(1);
}
