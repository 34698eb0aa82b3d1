/* Divides a process's resident memory between the collector's heap and the rest. */
#pragma once

#include "userspace/process/resident_memory.h"
#include "userspace/profile/footprint.h"

/* `smaps` is that file of /proc/PID. `heap` is the collector's range, or empty if that is not known. */
struct footprint memory_use_parse(const char *smaps, struct memory_range heap);
struct footprint memory_use_of(const struct live_process *process, struct memory_range heap);
