/* Holds each process of a launched command just after an exec and just before its exit, so that its samples can be read
 * while its memory is there. Only main threads are traced. A thread of its own passes their signals on at once.
 * A process of which a dump is or may be written is not traced, as the dump's writer needs ptrace too. */
#pragma once

#include "userspace/kernel/sampler.h"
#include "userspace/process/launch.h"

struct tracer;

struct tracer_notice {
    pid_t pid;    /* 0 for no notice */
    bool is_held; /* not at its birth, so it may exec before it is traced */
};

/* `launch` and `sampler` must outlive it. */
int tracer_new(struct launch *launch, struct sampler *sampler, bool tells_of_births, struct tracer **ret_tracer);
/* Lets every process go. */
void tracer_free(struct tracer *tracer);
/* Why the command could not be traced, as a negative errno; or 0. */
int tracer_refusal(const struct tracer *tracer);
/* Readable while there is a notice. */
int tracer_fd(const struct tracer *tracer);
struct tracer_notice tracer_next_notice(const struct tracer *tracer);
/* Lets the process go on, if it is held. */
void tracer_let_go(const struct tracer *tracer, struct tracer_notice notice);
