/* The resource limits of a target that a request of dnprof's could run it into. */
#pragma once

#include "userspace/process/live_process.h"

#define PROCESS_LIMIT_NONE UINT64_MAX

/* The size at which a write to a file kills the process. */
int process_limits_file_size(const struct live_process *process, uint64_t *ret_bytes);
/* 1 if the process can open that many more descriptors, else 0 or a negative errno. */
int process_limits_has_descriptors(const struct live_process *process, unsigned wanted);
