#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

ssize_t io_pread(int fd, void *buffer, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        const ssize_t count = pread(fd, (uint8_t *)buffer + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0 && done == 0)
            return -errno;
        if (count <= 0)
            break;
        done += (size_t)count;
    }
    return (ssize_t)done;
}

int io_open(int dir_fd, const char *path, int flags)
{
    const int fd = openat(dir_fd, path, flags | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int io_resolve(int root_fd, const char *path, int flags, uint64_t restrictions)
{
    const struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC),
                                 .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | restrictions};
    const int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
    return fd < 0 ? -errno : fd;
}

int io_open_in_root(int dir_fd, const char *root_path, const char *path, int flags)
{
    AUTO_CLOSE int root_fd = io_open(dir_fd, root_path, O_PATH | O_DIRECTORY);
    return root_fd < 0 ? root_fd : io_resolve(root_fd, path, flags, 0);
}

int io_read_file(int dir_fd, const char *path, size_t limit, struct text *content)
{
    AUTO_CLOSE int fd = io_open(dir_fd, path, O_RDONLY | O_NONBLOCK); /* a FIFO in its place must not hold us */
    if (fd < 0)
        return fd;
    (void)fcntl(fd, F_SETFL, 0); /* but one that has a writer is read to its end */
    text_clear(content);
    for (;;) {
        char chunk[16 * KIB];
        const ssize_t count = read(fd, chunk, sizeof(chunk));
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return -errno;
        if (content->length + (size_t)count > limit)
            return -EFBIG;
        text_append(content, chunk, (size_t)count);
        if (content->failed)
            return -ENOMEM;
        if (count == 0)
            return 0;
    }
}

int io_reopen_regular(int path_fd)
{
    AUTO_CLOSE int fd = path_fd;
    if (fd < 0)
        return fd;
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -EBADFD;
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return io_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK); /* a lease on the file must not hold us */
}

bool io_is_readable(int fd)
{
    struct pollfd wanted = {.fd = fd, .events = POLLIN};
    return poll(&wanted, 1, 0) > 0;
}

bool io_has_spare_descriptors(unsigned count)
{
    struct rlimit limit;
    if (count == 0 || getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return true;
    /* The kernel hands out the lowest free number, so the search is short if it starts at the top. */
    for (int fd = (int)MIN(limit.rlim_cur, INT_MAX) - 1; fd >= 0 && count > 0; fd--)
        count -= fcntl(fd, F_GETFD) < 0;
    return count == 0;
}

DIR *io_open_folder(int dir_fd, const char *path)
{
    AUTO_CLOSE int fd = io_open(dir_fd, path, O_RDONLY | O_DIRECTORY);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (folder)
        (void)take_fd(&fd);
    return folder;
}
