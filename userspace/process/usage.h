/* What a process uses of the machine, and what its cgroups have denied it. */
#pragma once

#include "userspace/process/live_process.h"
#include "userspace/profile/throttling.h"

struct usage {
    uint64_t cpu_time; /* in nanoseconds, since its start */
    uint64_t resident_bytes;
    uint64_t thread_count;
};

/* Zeros if it has gone. */
struct usage usage_of(pid_t pid);
/* Since it was made, of the innermost of its cgroups that has a limit. `cgroups` is the text of /proc/PID/cgroup, and
 * `mount` the folder where they are mounted. Zeros if none has. */
struct throttling usage_read_throttling(const char *cgroups, const char *mount);
