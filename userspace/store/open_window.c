#include "userspace/store/open_window.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/io.h"

#define SOCKET_NAME "socket"

enum {
    PATIENCE_MILLISECONDS = 5000,
    MAX_WAITING = 64,
    SOCKET_MODE = 0660,
};

/* A store's own path may be too long for an address. */
static struct sockaddr_un address_by_descriptor(int fd, const char *rest)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d%s", fd, rest);
    return address;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int open_window_ask(const struct store *store)
{
    AUTO_CLOSE int path_fd = io_open(store->fd, SOCKET_NAME, O_PATH | O_NOFOLLOW);
    AUTO_CLOSE int fd = new_socket();
    const struct sockaddr_un address = address_by_descriptor(path_fd, "");
    if (path_fd < 0)
        return 0;
    if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
        return errno == EAGAIN ? -ETIMEDOUT : 0;
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE_MILLISECONDS) == 0 ? -ETIMEDOUT : 0;
}

int open_window_listen(const struct store *store)
{
    AUTO_CLOSE int fd = new_socket();
    const struct sockaddr_un address = address_by_descriptor(store->fd, "/" SOCKET_NAME);
    open_window_unlist(store);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        fchmodat(store->fd, SOCKET_NAME, SOCKET_MODE, AT_SYMLINK_NOFOLLOW) < 0 || listen(fd, MAX_WAITING) < 0)
        return -errno;
    (void)!fchownat(store->fd, SOCKET_NAME, (uid_t)-1, store->group, AT_SYMLINK_NOFOLLOW);
    return take_fd(&fd);
}

void open_window_accept(int listening_fd, struct askers *askers)
{
    /* An accept that finds nobody costs the kernel a socket, so it is not tried at each step of the loop. */
    while (askers->count < OPEN_WINDOW_MAX_ASKERS && listening_fd >= 0 && io_is_readable(listening_fd) &&
           (askers->fds[askers->count] = accept4(listening_fd, NULL, NULL, SOCK_CLOEXEC)) >= 0)
        askers->count++;
}

void open_window_move(struct askers *from, struct askers *to)
{
    while (from->count > 0 && to->count < OPEN_WINDOW_MAX_ASKERS)
        to->fds[to->count++] = from->fds[--from->count];
}

void open_window_answer(struct askers *askers)
{
    while (askers->count > 0)
        close_fd(&askers->fds[--askers->count]);
}

void open_window_unlist(const struct store *store)
{
    (void)unlinkat(store->fd, SOCKET_NAME, 0);
}
