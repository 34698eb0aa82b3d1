/* A command that dnprof starts. It is forked before dnprof changes anything about itself, and waits until sampling is
 * ready. Under sudo it runs as the caller. It gets DOTNET_RichDebugInfo=1, unless that is set. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/text.h"

struct launch {
    const char *program;
    pid_t pid;
    int pid_fd;
    int gate_fd; /* a byte lets the command run; if it cannot, the errno comes back */
    bool is_released;
    bool is_reaped; /* by the tracer, which then sets `wait_status` */
    int wait_status;
};

/* `launch` must be released after a failure too. */
int launch_prepare(struct launch *launch, char **command, bool diverts_output, struct text *why);
int launch_release(struct launch *launch, struct text *why);
bool launch_has_ended(const struct launch *launch);
void launch_signal(const struct launch *launch, int signal);
/* Waits for the end, and gives the exit status as a shell would. */
int launch_wait(struct launch *launch);
void launch_done(struct launch *launch);
