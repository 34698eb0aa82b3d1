/* Sends commands to the runtime of a running process, if that cannot harm it. */
#pragma once

#include "ipc/exchange.h"
#include "userspace/process/live_process.h"

/* The descriptors that a process must have free before it is asked to begin something. */
#define DIAGNOSTICS_DESCRIPTORS_TO_BEGIN 16

/* Of the thread that runs the commands, and of each that sends events. */
#define DIAGNOSTICS_THREAD_NAME ".NET EventPipe"

struct diagnostics {
    const struct live_process *process;
    unsigned aot_major;  /* for its owner to set: the version of .NET if that is Native AOT, else 0 */
    int socket_fd;       /* held once found, so that what was begun can be ended even if the file is moved or deleted */
    struct text trouble; /* why the last call failed */
};

#define DIAGNOSTICS_OF(live_process) ((struct diagnostics){.process = (live_process), .socket_fd = -1})

/* 1 if the runtime is up, else 0 or a negative errno. A command that is sent earlier can crash it, though the socket
 * answers. */
int diagnostics_has_started(const struct live_process *process);
/* The id of the thread that runs the commands, or 0 or a negative errno. */
pid_t diagnostics_find_thread(const struct live_process *process);
/* -ENOTSUP if the program has been built without diagnostics. */
int diagnostics_check_support(struct diagnostics *diagnostics);
/* Whether the command could be sent now. */
int diagnostics_check(struct diagnostics *diagnostics, enum ipc_command command);
/* As ipc_exchange_start(). */
int diagnostics_send(struct diagnostics *diagnostics, enum ipc_command command, struct cursor payload, uint64_t timeout,
                     struct ipc_exchange *exchange);
void diagnostics_done(struct diagnostics *diagnostics);
