#include "userspace/process/live_process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/process/file_blob.h"

#define MAX_PROC_FILE_BYTES (64 * MIB)
#define MAX_LISTED_DESCRIPTORS 8192 /* which takes about 25 ms */
#define NANOSECONDS_PER_TICK (SECONDS(1) / (uint64_t)sysconf(_SC_CLK_TCK))

enum {
    STAT_STATE = 3,
    STAT_START_TIME = 22,
    STAT_FIRST_SP = 28,
};

/* Another user's process counts as having it: to read more of it then fails with the true reason. */
static bool has_memory(int thread_fd)
{
    char first;
    return readlinkat(thread_fd, "exe", &first, sizeof(first)) >= 0 || errno != ENOENT;
}

static int open_living_thread(const struct live_process *process)
{
    AUTO_CLOSEDIR DIR *threads = io_open_folder(process->proc_fd, "task");
    if (!threads)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        /* /proc does not list threads, but has them, and unlike the folders under task/ they have map_files. */
        char path[NAME_MAX + 8];
        (void)snprintf(path, sizeof(path), "/proc/%s", entry->d_name);
        AUTO_CLOSE int fd = is_digit(entry->d_name[0]) ? io_open(AT_FDCWD, path, O_PATH | O_DIRECTORY) : -ENOENT;
        if (fd < 0 && fd != -ENOENT)
            return fd;
        if (fd >= 0 && has_memory(fd) && faccessat(dirfd(threads), entry->d_name, F_OK, 0) == 0)
            return take_fd(&fd);
    }
    return -ESRCH;
}

/* A process goes on when its main thread has exited, but /proc/PID then shows no memory, files or folders. */
static int open_proc(const struct live_process *process)
{
    return has_memory(process->proc_fd) ? io_open(process->proc_fd, ".", O_PATH) : open_living_thread(process);
}

int live_process_open_entry(const struct live_process *process, const char *name, int flags)
{
    AUTO_CLOSE int proc_fd = open_proc(process);
    return proc_fd < 0 ? proc_fd : io_open(proc_fd, name, flags);
}

int live_process_read_entry(const struct live_process *process, const char *name, struct text *content)
{
    AUTO_CLOSE int proc_fd = open_proc(process);
    return proc_fd < 0 ? proc_fd : io_read_file(proc_fd, name, MAX_PROC_FILE_BYTES, content);
}

int live_process_list_descriptors(const struct live_process *process, descriptor_handler_fn *handle, void *context)
{
    AUTO_CLOSE int proc_fd = open_proc(process);
    AUTO_CLOSEDIR DIR *descriptors = proc_fd < 0 ? NULL : io_open_folder(proc_fd, "fd");
    if (!descriptors)
        return proc_fd < 0 ? proc_fd : -errno;
    int result = 0;
    unsigned count = 0;
    for (const struct dirent *entry; result == 0 && (entry = readdir(descriptors));)
        if (is_digit(entry->d_name[0]))
            result = ++count > MAX_LISTED_DESCRIPTORS ? -E2BIG : handle(context, dirfd(descriptors), entry->d_name);
    return result;
}

/* Fields count from 1, as in proc(5). The second, the name, may hold anything. */
static const char *stat_field(const struct text *stat, unsigned number)
{
    const char *at = strrchr(text_string(stat), ')');
    for (unsigned field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

/* The last number of a line of /proc/PID/status; 0 if there is no such line. */
static unsigned long status_number(const struct text *status, const char *heading)
{
    const char *line = strstr(text_string(status), heading);
    const char *tab = line ? memrchr(line + 1, '\t', strcspn(line + 1, "\n")) : NULL;
    return tab ? strtoul(tab, NULL, 10) : 0;
}

static int list_mappings(const struct live_process *process, const char *permission, mapping_handler_fn *handle,
                         void *context)
{
    AUTO_TEXT struct text maps = {0};
    const int result = live_process_read_entry(process, "maps", &maps);
    if (result == 0)
        maps_text_list(maps.bytes, permission, handle, context);
    return result;
}

int live_process_list_mappings(const struct live_process *process, mapping_handler_fn *handle, void *context)
{
    return list_mappings(process, "x", handle, context);
}

int live_process_list_readable(const struct live_process *process, mapping_handler_fn *handle, void *context)
{
    return list_mappings(process, "r", handle, context);
}

int live_process_list_writable(const struct live_process *process, mapping_handler_fn *handle, void *context)
{
    return list_mappings(process, "rw-", handle, context);
}

struct path_search {
    uint64_t address;
    struct text *out;
};

static void note_path(void *context, const struct mapping *mapping)
{
    const struct path_search *search = context;
    if (search->address >= mapping->start && search->address < mapping->end)
        text_add(search->out, mapping->path);
}

static void add_mapped_path(void *context, uint64_t address, struct text *out)
{
    (void)list_mappings(context, "", note_path, &(struct path_search){address, out});
}

static ssize_t read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct live_process *process = context;
    if (address > INT64_MAX || !file_access_may_read_memory(process->files, address, size))
        return -EFAULT;
    return io_pread(process->memory_fd, buffer, size, address);
}

static int open_range(const struct live_process *process, const struct mapping *mapping)
{
    char name[64];
    (void)snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    /* This is done for every file, so the look for a living thread is left for when the main one fails. */
    const int fd = io_open(process->proc_fd, name, O_PATH);
    return fd >= 0 ? fd : live_process_open_entry(process, name, O_PATH);
}

struct range_search_by_inode {
    const struct mapping *wanted;
    struct mapping found;
};

static void note_same_file(void *context, const struct mapping *mapping)
{
    struct range_search_by_inode *search = context;
    if (mapping->inode == search->wanted->inode && mapping->start < search->wanted->end &&
        mapping->end > search->wanted->start)
        search->found = *mapping;
}

static bool has_inode(int fd, uint64_t inode)
{
    struct statx status;
    return file_access_stat(fd, &status) == 0 && status.stx_ino == inode;
}

/* The mapping may be some moments old. Since then it can have been split, removed, or replaced by another. */
static int find_mapped_file(const struct live_process *process, const struct mapping *mapping)
{
    AUTO_CLOSE int fd = open_range(process, mapping);
    if (has_inode(fd, mapping->inode))
        return take_fd(&fd);
    close_fd(&fd);

    fd = live_process_resolve(process, mapping->path, 0);
    if (fd < 0 && process->is_descendant)
        fd = live_process_resolve_on_host(process, mapping->path, 0);
    if (has_inode(fd, mapping->inode))
        return take_fd(&fd);

    /* Some stacked file systems give stat() another inode number than they give the list of mappings. */
    struct range_search_by_inode search = {.wanted = mapping};
    (void)live_process_list_mappings(process, note_same_file, &search);
    return search.found.inode ? open_range(process, &search.found) : -ENOENT;
}

static int open_mapped(void *context, const struct mapping *mapping, struct file_identity *ret_identity,
                       struct blob **ret_bytes)
{
    const struct live_process *process = context;
    return file_blob_open(process->files, find_mapped_file(process, mapping), ret_identity, ret_bytes);
}

static int open_path(void *context, enum file_root root, const char *path, struct blob **ret_bytes)
{
    const struct live_process *process = context;
    struct file_identity unused;
    const int fd = root == FILE_ROOT_HOST ? io_open(AT_FDCWD, path, O_PATH) : live_process_resolve(process, path, 0);
    return file_blob_open(process->files, fd, &unused, ret_bytes);
}

static uint64_t now(void *context)
{
    (void)context;
    return clock_now();
}

static int read_identity(struct live_process *process)
{
    AUTO_TEXT struct text content = {0};
    int result = io_read_file(process->proc_fd, "status", MIB, &content);
    if (result < 0)
        return result;
    const pid_t owner = (pid_t)status_number(&content, "\nTgid:");
    process->inner_pid = (pid_t)status_number(&content, "\nNStgid:");
    process->parent = (pid_t)status_number(&content, "\nPPid:");
    process->uid = (uid_t)status_number(&content, "\nUid:");
    if (owner != process->pid) {
        process->owner_of_thread = owner;
        return -ESRCH;
    }

    /* The kernel shows the start by the clock of the reader's time namespace. */
    result = io_read_file(process->proc_fd, "stat", MIB, &content);
    const uint64_t shown = strtoull(stat_field(&content, STAT_START_TIME), NULL, 10) * NANOSECONDS_PER_TICK;
    process->start_ticks = (shown - clock_own_shift.since_boot) / NANOSECONDS_PER_TICK;
    return result;
}

static int open_memory(struct live_process *process)
{
    AUTO_CLOSE int proc_fd = open_proc(process);
    if (proc_fd < 0)
        return proc_fd;
    process->memory_fd = io_open(proc_fd, "mem", O_RDONLY);
    if (process->memory_fd < 0)
        return process->memory_fd;
    process->clock_shift = clock_read_shift(proc_fd, "timens_offsets").monotonic;
    const int result = io_read_file(proc_fd, "environ", MAX_PROC_FILE_BYTES, &process->environment);
    return result == -EMFILE || result == -ENFILE ? result : 0;
}

struct target live_process_target(const struct live_process *process)
{
    return (struct target){(void *)process, read_memory, open_mapped, open_path, add_mapped_path, now};
}

int live_process_open(struct live_process *process, pid_t pid)
{
    *process = LIVE_PROCESS_CLOSED;
    process->pid = pid;
    process->target = live_process_target(process);

    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/%d", pid);
    process->proc_fd = io_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    process->files = file_access_new(process->proc_fd, pid);
    if (!process->files)
        return -ENOMEM;
    int result = process->proc_fd < 0 ? process->proc_fd : read_identity(process);
    if (result == 0) {
        /* If the pid were reused just now, the next open would fail, as it goes through the old directory. */
        process->pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
        result = process->pid_fd < 0 ? -errno : open_memory(process);
    }
    return result == -ENOENT ? -ESRCH : result;
}

int live_process_explain(const struct live_process *process, int error, struct text *why)
{
    const pid_t pid = process->pid;
    if (process->owner_of_thread)
        return EXPLAIN(why, error,
                       "%d is a thread of process %d: use --pid %d, with --by thread to tell its threads apart", pid,
                       process->owner_of_thread, process->owner_of_thread);
    if (error == -ESRCH && process->proc_fd >= 0)
        return EXPLAIN(why, error, "pid %d is a kernel thread or has exited: give the pid of a running program", pid);
    if (error == -ESRCH)
        return EXPLAIN(why, error, "there is no process with pid %d: find the right one with `dnprof ps`", pid);
    if (error == -EACCES || error == -EPERM)
        return EXPLAIN(why, error,
                       "not allowed to read process %d: run as root, or with CAP_SYS_PTRACE and CAP_DAC_OVERRIDE", pid);
    return EXPLAIN(why, error, "cannot open process %d: %s", pid,
                   error == -EMFILE ? OUT_OF_DESCRIPTORS : strerror(-error));
}

int live_process_recall(struct live_process *process, pid_t pid, uint64_t first_sp)
{
    AUTO_TEXT struct text stat = {0};
    if (live_process_open(process, pid) < 0 || live_process_read_entry(process, "stat", &stat) < 0 ||
        strtoull(stat_field(&stat, STAT_FIRST_SP), NULL, 10) != first_sp) {
        live_process_close(process);
        process->files = file_access_new(-1, pid);
    }
    process->is_descendant = true;
    return process->files ? 0 : -ENOMEM;
}

void live_process_close(struct live_process *process)
{
    close_fd(&process->proc_fd);
    close_fd(&process->pid_fd);
    close_fd(&process->memory_fd);
    file_access_free(TAKE(process->files));
    text_done(&process->environment);
}

bool live_process_has_exited(const struct live_process *process)
{
    return io_is_readable(process->pid_fd);
}

uint64_t live_process_age(const struct live_process *process)
{
    return clock_read(CLOCK_BOOTTIME) - clock_own_shift.since_boot - process->start_ticks * NANOSECONDS_PER_TICK;
}

bool live_process_is_stopped(const struct live_process *process)
{
    AUTO_TEXT struct text stat = {0};
    return live_process_read_entry(process, "stat", &stat) == 0 && (stat_field(&stat, STAT_STATE)[0] | 0x20) == 't';
}

/* The id of the oldest thread for which `is_wanted` holds, whose file is left in `content`; 0 if there is none. */
static pid_t find_thread(const struct live_process *process, const char *file,
                         bool (*is_wanted)(const struct text *content, const void *key), const void *key,
                         struct text *content)
{
    AUTO_CLOSEDIR DIR *threads = io_open_folder(process->proc_fd, "task");
    if (!threads)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        char path[NAME_MAX + 16];
        (void)snprintf(path, sizeof(path), "%s/%s", entry->d_name, file);
        const int result = is_digit(path[0]) ? io_read_file(dirfd(threads), path, MIB, content) : -ENOENT;
        if (result == 0 && is_wanted(content, key))
            return (pid_t)strtol(path, NULL, 10);
        if (result < 0 && result != -ENOENT && result != -ESRCH)
            return result;
    }
    return 0;
}

static bool has_name(const struct text *comm, const void *name)
{
    const char *rest = string_after(text_string(comm), name);
    return rest && strcmp(rest, "\n") == 0;
}

pid_t live_process_find_thread(const struct live_process *process, const char *name)
{
    AUTO_TEXT struct text comm = {0};
    return find_thread(process, "comm", has_name, name, &comm);
}

uint64_t live_process_thread_cpu_time(const struct live_process *process, pid_t thread)
{
    AUTO_TEXT struct text times = {0};
    char path[40];
    (void)snprintf(path, sizeof(path), "task/%d/schedstat", thread);
    (void)io_read_file(process->proc_fd, path, KIB, &times);
    return strtoull(text_string(&times), NULL, 10);
}

static bool has_inner_id(const struct text *status, const void *id)
{
    return (pid_t)status_number(status, "\nNSpid:") == *(const pid_t *)id;
}

pid_t live_process_identify_thread(const struct live_process *process, pid_t inner_id, struct text *name)
{
    AUTO_TEXT struct text status = {0};
    char path[32];
    (void)snprintf(path, sizeof(path), "task/%d/status", inner_id);
    if ((live_process_read_entry(process, path, &status) < 0 || !has_inner_id(&status, &inner_id)) &&
        find_thread(process, "status", has_inner_id, &inner_id, &status) <= 0)
        return 0;
    const char *line = string_after(text_string(&status), "Name:\t");
    if (line)
        text_append(name, line, strcspn(line, "\n"));
    return (pid_t)status_number(&status, "\nPid:");
}

static const char *find_variable(const struct live_process *process, const char *prefix, const char *name)
{
    const char *start = text_string(&process->environment);
    for (const char *at = start; at < start + process->environment.length; at += strlen(at) + 1) {
        const char *rest = string_after(at, prefix);
        if (rest)
            rest = string_after(rest, name);
        if (rest && rest[0] == '=')
            return rest[1] ? rest + 1 : NULL;
    }
    return NULL;
}

const char *live_process_getenv(const struct live_process *process, const char *name)
{
    return find_variable(process, "", name);
}

const char *live_process_setting(const struct live_process *process, const char *name)
{
    const char *value = find_variable(process, "DOTNET_", name);
    return value ? value : find_variable(process, "COMPlus_", name);
}

/* Appends the path of the entry assembly, without its extension, if a host such as `dotnet` runs it. */
static bool add_hosted_path(const struct text *arguments, struct text *out)
{
    const char *start = text_string(arguments);
    const char *program = path_file_name(start);
    const bool is_host = strcmp(program, "dotnet") == 0 || string_after(program, "mono");
    for (const char *at = start; is_host && at < start + arguments->length; at += strlen(at) + 1) {
        if (string_ends_with(at, ".dll") || string_ends_with(at, ".exe")) {
            text_append(out, at, strlen(at) - strlen(".dll"));
            return true;
        }
    }
    return false;
}

void live_process_add_program_name(const struct live_process *process, struct text *out)
{
    AUTO_TEXT struct text arguments = {0};
    AUTO_TEXT struct text hosted = {0};
    (void)live_process_read_entry(process, "cmdline", &arguments);
    const char *program = path_file_name(text_string(&arguments));
    if (add_hosted_path(&arguments, &hosted))
        text_add(out, path_file_name(text_string(&hosted)));
    else
        text_append(out, program, strnlen(program, NAME_MAX));
}

void live_process_add_program_path(const struct live_process *process, struct text *out)
{
    AUTO_TEXT struct text arguments = {0};
    (void)live_process_read_entry(process, "cmdline", &arguments);
    if (add_hosted_path(&arguments, out))
        return;
    char path[PATH_MAX];
    AUTO_CLOSE int proc_fd = open_proc(process);
    const ssize_t length = readlinkat(proc_fd, "exe", path, sizeof(path));
    text_append(out, path, (size_t)MAX(length, 0));
}

int live_process_resolve(const struct live_process *process, const char *path, int flags)
{
    AUTO_TEXT struct text absolute = {0};
    AUTO_CLOSE int proc_fd = open_proc(process);
    if (proc_fd < 0)
        return proc_fd;
    if (path[0] != '/') {
        char folder[PATH_MAX];
        const ssize_t length = readlinkat(proc_fd, "cwd", folder, sizeof(folder));
        text_printf(&absolute, "%.*s/", (int)MAX(length, 0), folder);
    }
    text_add(&absolute, path);
    return file_access_resolve(process->files, io_open(proc_fd, "root", O_PATH), text_string(&absolute), flags);
}

int live_process_resolve_on_host(const struct live_process *process, const char *path, int flags)
{
    return file_access_resolve(process->files, io_open(AT_FDCWD, "/", O_PATH), path, flags);
}
