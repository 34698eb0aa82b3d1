/* The resource limits of a target that a request of dnprof's could run it into. */
#pragma once

#include "userspace/process/live_process.h"

#define PROCESS_LIMIT_NONE UINT64_MAX

struct process_limits {
    uint64_t file_size; /* at which a write to a file kills the process */
    uint64_t descriptors;
};

int process_limits_read(const struct live_process *process, struct process_limits *ret_limits);
/* 1 if the process can open that many more descriptors, else 0 or a negative errno. */
int process_limits_has_descriptors(const struct live_process *process, const struct process_limits *limits,
                                   unsigned wanted);
