#include "userspace/process/diagnostics_socket.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/array.h"
#include "base/io.h"

#define NAME_START "dotnet-diagnostic"
#define NO_SOCKET "the process has no diagnostics socket"
/* A socket's path has at most 107 bytes. With a longer TMPDIR than this, the runtime's name for it may not fit. */
#define MAX_SAFE_FOLDER_LENGTH 64
#define MAX_SOCKET_LIST_BYTES MIB /* about 15,000 sockets */

enum {
    COLUMN_FLAGS = 3,
    COLUMN_INODE = 6,
    FLAG_LISTENING = 0x10000,
};

struct listener {
    uint64_t inode;
    const char *path; /* as it was bound */
};

struct search {
    ARRAY(struct listener) listeners; /* of all processes in the network namespace */
    const char *path;                 /* of the one that this process holds */
    uid_t owner;
};

static void search_done(struct search *search)
{
    ARRAY_DONE(&search->listeners);
}

/* Who listens shows only once connected, and a hard link must not make dnprof connect to another user's socket. */
static int check_file(int path_fd, uid_t owner)
{
    AUTO_CLOSE int fd = path_fd;
    struct statx status;
    const int result = file_access_stat(fd, &status);
    if (result < 0)
        return result;
    return S_ISSOCK(status.stx_mode) && status.stx_uid == owner ? take_fd(&fd) : -EPERM;
}

static const char *temporary_folder(const struct live_process *process)
{
    const char *folder = live_process_getenv(process, "TMPDIR");
    return folder ? folder : "/tmp";
}

static int open_usual(const struct live_process *process)
{
    AUTO_TEXT struct text path = {0};
    text_printf(&path, "%s/" NAME_START "-%d-%" PRIu64 "-socket", temporary_folder(process), process->inner_pid,
                process->start_ticks);
    return check_file(live_process_resolve(process, text_string(&path), O_NOFOLLOW), process->uid);
}

/* A line of /proc/PID/net/unix has seven columns, and then the path if there is one. */
static int note_listener(struct search *search, const char *line)
{
    uint64_t columns[COLUMN_INODE + 1];
    for (unsigned column = 0; column <= COLUMN_INODE; column++) {
        columns[column] = strtoull(line, NULL, column == COLUMN_INODE ? 10 : 16);
        line += strspn(line, " ");
        line += strcspn(line, " ");
    }
    if (!(columns[COLUMN_FLAGS] & FLAG_LISTENING) || !line[0] || !string_after(path_file_name(line + 1), NAME_START))
        return 0;
    return ARRAY_PUSH(&search->listeners, (struct listener){columns[COLUMN_INODE], line + 1});
}

/* The link is read first, as a stat() of any other descriptor could hang on its file system. */
static int try_descriptor(void *context, int folder_fd, const char *name)
{
    struct search *search = context;
    char link[40] = {0};
    (void)!readlinkat(folder_fd, name, link, sizeof(link) - 1);
    const char *inode = string_after(link, "socket:[");
    ARRAY_FOREACH(listener, &search->listeners) {
        struct stat status;
        if (inode && strtoull(inode, NULL, 10) == listener->inode && fstatat(folder_fd, name, &status, 0) == 0) {
            search->path = listener->path;
            search->owner = status.st_uid;
            return 1;
        }
    }
    return 0;
}

/* Since it bound the socket, the process may have left the folder that it started in, or changed its root. */
static int open_bound(const struct live_process *process, const char *path, uid_t owner)
{
    int fd = check_file(live_process_resolve(process, path, O_NOFOLLOW), owner);
    const char *first_folder = live_process_getenv(process, "PWD");
    AUTO_TEXT struct text absolute = {0};
    text_printf(&absolute, "%s/%s", path[0] != '/' && first_folder ? first_folder : "", path);
    if (fd == -ENOENT)
        fd = check_file(live_process_resolve(process, text_string(&absolute), O_NOFOLLOW), owner);
    if (fd == -ENOENT)
        fd = check_file(live_process_resolve_on_host(process, text_string(&absolute), O_NOFOLLOW), owner);
    return fd;
}

static bool is_switched_off(const struct live_process *process, const char *setting)
{
    const char *value = live_process_setting(process, setting);
    return value && value[strspn(value, "0")] == '\0';
}

static void explain_absence(const struct live_process *process, struct text *why)
{
    const char *folder = temporary_folder(process);
    AUTO_CLOSE int folder_fd = live_process_resolve(process, folder, O_DIRECTORY);
    struct statvfs disk;
    text_add(why, NO_SOCKET ", as ");
    if (is_switched_off(process, "EnableDiagnostics"))
        text_add(why, "it was started with DOTNET_EnableDiagnostics=0");
    else if (is_switched_off(process, "EnableDiagnostics_IPC"))
        text_add(why, "it was started with DOTNET_EnableDiagnostics_IPC=0");
    else if (folder_fd < 0)
        text_printf(why, "its temporary folder %.*s cannot be opened (%s)", PATH_MAX, folder, strerror(-folder_fd));
    else if (file_access_is_local(process->files, folder_fd) && fstatvfs(folder_fd, &disk) == 0 &&
             disk.f_flag & ST_RDONLY)
        text_printf(why, "its temporary folder %s is read-only", folder);
    else if (strlen(folder) > MAX_SAFE_FOLDER_LENGTH)
        text_printf(why, "its TMPDIR is too long for a socket's name (%zu characters; %d are safe)", strlen(folder),
                    MAX_SAFE_FOLDER_LENGTH);
    else
        text_printf(why, "it could not make one in %s, or has closed it", folder);
}

int diagnostics_socket_find(const struct live_process *process, struct text *why)
{
    /* This spares nearly every process the list of all sockets, which can be long. */
    int result = open_usual(process);
    if (result >= 0)
        return result;

    AUTO_TEXT struct text sockets = {0};
    AUTO(search_done) struct search search = {0};
    AUTO_CLOSE int network_fd = live_process_open_entry(process, "net", O_PATH);
    result = network_fd < 0 ? network_fd : io_read_file(network_fd, "unix", MAX_SOCKET_LIST_BYTES, &sockets);
    const bool is_list_whole = result != -EFBIG;
    if (!is_list_whole)
        result = 0;
    char *rest = sockets.bytes;
    for (const char *line; result == 0 && (line = strsep(&rest, "\n"));)
        result = note_listener(&search, line);
    if (result == 0 && search.listeners.count > 0)
        result = live_process_list_descriptors(process, try_descriptor, &search);
    if (search.path)
        result = open_bound(process, search.path, search.owner);

    text_clear(why);
    if ((result == 0 && !search.path && !is_list_whole) || result == -E2BIG)
        return EXPLAIN(why, -E2BIG, NO_SOCKET " of the usual name, and there are too many sockets to look at them all");
    if (result == 0 && !search.path) {
        explain_absence(process, why);
        return -ENOENT;
    }
    if (search.path && (result == -ENOENT || result == -ENOTDIR || result == -EPERM))
        text_printf(why, NO_SOCKET ", as its file %s has been deleted, moved or replaced", search.path);
    else if (result < 0)
        text_printf(why, "dnprof could not look for the diagnostics socket (%s)", strerror(-result));
    return result;
}
