/* A running process, held by descriptors so that a reused pid can never lead to another. It belongs to someone else:
 * its paths are resolved inside its own root, and only regular files are opened. */
#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "symbolizer/target.h"

struct live_process {
    pid_t pid;
    pid_t inner_pid; /* in its own namespace, as in the names of its files */
    uid_t uid;
    uint64_t start_ticks;
    int proc_fd, pid_fd, memory_fd;
    struct text environment; /* as it was at exec */
    struct target target;
};

#define LIVE_PROCESS_CLOSED ((struct live_process){.proc_fd = -1, .pid_fd = -1, .memory_fd = -1})

typedef void mapping_handler_fn(void *context, const struct mapping *mapping);

/* `process` must not move afterwards, and must be closed after a failure too. -ESRCH: there is no such process.
 * -ENXIO: it has no user memory, as a kernel thread or a zombie. -ENOTDIR: `pid` is a thread, whose process is then in
 * `process->pid`. */
int live_process_open(struct live_process *process, pid_t pid);
void live_process_close(struct live_process *process);

bool live_process_has_exited(const struct live_process *process);
/* In nanoseconds. */
uint64_t live_process_age(const struct live_process *process);
bool live_process_is_stopped(const struct live_process *process);
bool live_process_has_thread(const struct live_process *process, const char *name);
/* `inner_id` is that in the process's own namespace. */
void live_process_add_thread_name(const struct live_process *process, pid_t inner_id, struct text *out);
/* Only the executable ones. */
int live_process_list_mappings(const struct live_process *process, mapping_handler_fn *handle, void *context);
/* NULL if it is unset or empty. */
const char *live_process_getenv(const struct live_process *process, const char *name);
/* A runtime setting, which has two spellings: DOTNET_name and COMPlus_name. */
const char *live_process_setting(const struct live_process *process, const char *name);
/* Appends the name of the program: its entry assembly if `dotnet` runs it. */
void live_process_add_program_name(const struct live_process *process, struct text *out);
/* An O_PATH descriptor for what `path` means to the process. */
int live_process_resolve(const struct live_process *process, const char *path, int flags);
