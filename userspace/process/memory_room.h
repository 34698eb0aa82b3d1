/* How much more memory a process can take before the machine, or one of its cgroups, runs out. */
#pragma once

#include "userspace/process/live_process.h"

/* In bytes. A limit that cannot be read counts as none. */
uint64_t memory_room_of(const struct live_process *process);
/* The same for the cgroups alone, given the text of /proc/PID/cgroup and the folder where they are mounted. */
uint64_t memory_room_in_cgroups(const char *cgroups, const char *mount);
