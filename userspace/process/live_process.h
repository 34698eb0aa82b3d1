/* A running process, held by descriptors so that a reused pid can never lead to another. It belongs to someone else:
 * its paths are resolved inside its own root, and only regular files are opened. */
#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "userspace/process/file_access.h"
#include "userspace/process/maps_text.h"

#define OUT_OF_DESCRIPTORS "dnprof is out of file descriptors; raise its limit (ulimit -n, or LimitNOFILE= in a unit)"

struct live_process {
    pid_t pid;
    pid_t inner_pid; /* in its own namespace, as in the names of its files */
    pid_t parent;
    pid_t owner_of_thread; /* set if it could not be opened because `pid` is that of a thread */
    uid_t uid;
    uint64_t start_ticks; /* since the boot, outside any time namespace */
    uint64_t clock_shift; /* what its time namespace adds to clock_now() */
    int proc_fd, pid_fd, memory_fd;
    bool is_descendant;      /* of dnprof, whose root then stands in for its own once it has gone */
    struct text environment; /* as it was at exec */
    struct file_access *files;
    struct target target;
};

#define LIVE_PROCESS_CLOSED ((struct live_process){.proc_fd = -1, .pid_fd = -1, .memory_fd = -1})

/* `name` is the link of a descriptor in the folder `folder_fd`. A result other than 0 ends the listing. */
typedef int descriptor_handler_fn(void *context, int folder_fd, const char *name);

/* `process` must not move afterwards, and must be closed after a failure too. -ESRCH unless `pid` is that of a running
 * program. */
int live_process_open(struct live_process *process, pid_t pid);
/* Appends why that has failed, and what to do. Gives `error`. */
int live_process_explain(const struct live_process *process, int error, struct text *why);
/* Opens a descendant of dnprof, if it still runs the program whose first stack pointer that was. If not, `process` is
 * left without descriptors, and gives nothing but its files. */
int live_process_recall(struct live_process *process, pid_t pid, uint64_t first_sp);
void live_process_close(struct live_process *process);

/* The process itself, whereas `process->target` may lead through a recorder. */
struct target live_process_target(const struct live_process *process);
/* Both take the name of an entry of /proc/PID, and work when the main thread has exited too. */
int live_process_open_entry(const struct live_process *process, const char *name, int flags);
int live_process_read_entry(const struct live_process *process, const char *name, struct text *content);
/* Gives what ended the listing, or 0. -E2BIG after the lowest 8,192, as more would keep dnprof from its samples. */
int live_process_list_descriptors(const struct live_process *process, descriptor_handler_fn *handle, void *context);

bool live_process_has_exited(const struct live_process *process);
/* In nanoseconds. */
uint64_t live_process_age(const struct live_process *process);
bool live_process_is_stopped(const struct live_process *process);
/* The id of its oldest thread of that name, 0 if it has none, or a negative errno. */
pid_t live_process_find_thread(const struct live_process *process, const char *name);
/* In nanoseconds; 0 if it is not known. */
uint64_t live_process_thread_cpu_time(const struct live_process *process, pid_t thread);
/* For a thread's id in the process's own pid namespace, gives that in dnprof's and appends its name. 0 if it has gone.
 */
pid_t live_process_identify_thread(const struct live_process *process, pid_t inner_id, struct text *name);
/* Only the executable ones. */
int live_process_list_mappings(const struct live_process *process, mapping_handler_fn *handle, void *context);
/* Only those that hold data which can change. */
int live_process_list_writable(const struct live_process *process, mapping_handler_fn *handle, void *context);
int live_process_list_readable(const struct live_process *process, mapping_handler_fn *handle, void *context);
/* NULL if it is unset or empty. */
const char *live_process_getenv(const struct live_process *process, const char *name);
/* A runtime setting, which has two spellings: DOTNET_name and COMPlus_name. */
const char *live_process_setting(const struct live_process *process, const char *name);
/* Appends the name of the program: its entry assembly if `dotnet` runs it. */
void live_process_add_program_name(const struct live_process *process, struct text *out);
/* The same with its folder, which may be relative. */
void live_process_add_program_path(const struct live_process *process, struct text *out);
/* An O_PATH descriptor for what `path` means to the process. */
int live_process_resolve(const struct live_process *process, const char *path, int flags);
/* The same for what it means to dnprof, where the process has chosen the path. */
int live_process_resolve_on_host(const struct live_process *process, const char *path, int flags);
