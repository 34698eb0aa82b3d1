/* Holds each process of a launched command just after an exec and just before its exit, so that its samples can be read
 * while its memory is there. Only main threads are traced. A thread of its own passes their signals on at once. */
#pragma once

#include "userspace/capture/launch.h"
#include "userspace/capture/sampler.h"

struct tracer;

/* `launch` and `sampler` must outlive it. */
int tracer_new(struct launch *launch, struct sampler *sampler, struct tracer **ret_tracer);
/* Lets every process go. */
void tracer_free(struct tracer *tracer);
/* Readable while a process is held. */
int tracer_fd(const struct tracer *tracer);
/* 0 if none is held. */
pid_t tracer_next_held(const struct tracer *tracer);
void tracer_let_go(const struct tracer *tracer, pid_t pid);
