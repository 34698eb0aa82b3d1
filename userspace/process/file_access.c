#include "userspace/process/file_access.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/sysmacros.h>

#include "base/io.h"
#include "userspace/process/errand.h"

#define MAX_MOUNT_LIST_BYTES (16 * MIB)
#define PAGE_BYTES 4096
#define PAGE_IS_PRESENT ((uint64_t)1 << 63)
#define CULPRIT_IS_PROCESS ((uint64_t)1 << 63)

enum place {
    PLACE_UNKNOWN,
    PLACE_LOCAL,
    PLACE_REMOTE,
};

struct file_access *file_access_new(int proc_fd, pid_t pid)
{
    struct file_access *access = malloc(sizeof(*access));
    if (access)
        *access = (struct file_access){proc_fd, pid, .remote_fd = -1};
    return access;
}

void file_access_free(struct file_access *access)
{
    if (!access)
        return;
    hash_map_done(&access->place_by_mount);
    close_fd(&access->remote_fd);
    free(access);
}

/* A file is read for every process that maps it, so a time-out of such a read is not noted for any. */
bool file_access_has_timed_out(const struct file_access *access)
{
    return access->has_timed_out || (access->remote_fd >= 0 && errand_is_out(access->remote_device));
}

int file_access_stat(int path_fd, struct statx *ret_status)
{
    if (path_fd < 0)
        return path_fd;
    const int result =
        statx(path_fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_MNT_ID, ret_status);
    return result < 0 ? -errno : 0;
}

uint64_t file_access_device(const struct statx *status)
{
    return makedev(status->stx_dev_major, status->stx_dev_minor);
}

/* A line of mountinfo starts with the mount's id, and has its type behind a dash. statfs() would have to ask the file
 * system. */
static enum place find_in_mounts(int dir_fd, const char *path, uint64_t mount)
{
    static const char *const local_types[] = {"tmpfs ", "overlay ", "btrfs ",    "zfs ",
                                              "ramfs ", "rootfs ",  "devtmpfs ", "bcachefs "};
    AUTO_TEXT struct text mounts = {0};
    (void)io_read_file(dir_fd, path, MAX_MOUNT_LIST_BYTES, &mounts);
    char *rest = mounts.bytes;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *dash = strtoull(line, NULL, 10) == mount ? strstr(line, " - ") : NULL;
        for (size_t i = 0; dash && i < COUNT_OF(local_types); i++)
            if (string_after(dash + strlen(" - "), local_types[i]))
                return PLACE_LOCAL;
        if (dash)
            return PLACE_REMOTE;
    }
    return PLACE_UNKNOWN;
}

static bool is_local(struct file_access *access, const struct statx *status)
{
    if (status->stx_dev_major != 0) /* a block device */
        return true;
    const uint64_t key = status->stx_mnt_id << 32 | status->stx_dev_minor;
    uint64_t place = hash_map_number(&access->place_by_mount, key);
    if (place == PLACE_UNKNOWN)
        place = find_in_mounts(access->proc_fd, "mountinfo", status->stx_mnt_id);
    if (place == PLACE_UNKNOWN)
        place = find_in_mounts(AT_FDCWD, "/proc/self/mountinfo", status->stx_mnt_id);
    (void)hash_map_set_number(&access->place_by_mount, key, place == PLACE_LOCAL ? PLACE_LOCAL : PLACE_REMOTE);
    return place == PLACE_LOCAL;
}

bool file_access_is_local(struct file_access *access, int path_fd)
{
    struct statx status;
    return file_access_stat(path_fd, &status) == 0 && is_local(access, &status);
}

static int note_time_out(struct file_access *access, int result)
{
    access->has_timed_out |= result == -ETIMEDOUT;
    return result;
}

int file_access_check(struct file_access *access, int path_fd)
{
    struct statx status;
    const int result = file_access_stat(path_fd, &status);
    return result < 0 || is_local(access, &status)
               ? result
               : note_time_out(access, errand_ping(file_access_device(&status), path_fd));
}

bool file_access_note_file(struct file_access *access, int path_fd, const struct statx *status)
{
    if (is_local(access, status))
        return true;
    if (access->remote_fd < 0) {
        access->remote_fd = fcntl(path_fd, F_DUPFD_CLOEXEC, 0);
        access->remote_device = file_access_device(status);
    }
    return false;
}

int file_access_resolve(struct file_access *access, int root_fd, const char *path, int flags)
{
    AUTO_CLOSE int root = root_fd;
    if (root < 0)
        return root;
    /* Nearly every path either stays on a local file system, or is in the kernel's cache. */
    int fd = file_access_is_local(access, root) ? io_resolve(root, path, O_PATH | flags, RESOLVE_NO_XDEV) : -EXDEV;
    if (fd == -EXDEV || fd == -EAGAIN)
        fd = io_resolve(root, path, O_PATH | flags, RESOLVE_CACHED);
    if (fd == -EAGAIN)
        fd = errand_resolve(CULPRIT_IS_PROCESS | (uint64_t)access->pid, root, path, O_PATH | flags);
    return note_time_out(access, fd);
}

static bool is_resident(const struct file_access *access, uint64_t address, size_t size)
{
    uint64_t pages[32];
    const uint64_t first = address / PAGE_BYTES;
    const size_t count = (address % PAGE_BYTES + size + PAGE_BYTES - 1) / PAGE_BYTES;
    AUTO_CLOSE int fd = count <= COUNT_OF(pages) ? io_open(access->proc_fd, "pagemap", O_RDONLY) : -1;
    if (fd < 0 ||
        io_pread(fd, pages, count * sizeof(*pages), first * sizeof(*pages)) != (ssize_t)(count * sizeof(*pages)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!(pages[i] & PAGE_IS_PRESENT))
            return false;
    return true;
}

bool file_access_may_read_memory(struct file_access *access, uint64_t address, size_t size)
{
    return access->remote_fd < 0 || is_resident(access, address, size) ||
           file_access_check(access, access->remote_fd) != -ETIMEDOUT;
}
