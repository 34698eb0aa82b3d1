#include "ipc/exchange.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/clock.h"

static int connect_to(int socket_fd, pid_t peer)
{
    struct stat status;
    if (fstat(socket_fd, &status) < 0 || !S_ISSOCK(status.st_mode))
        return -ENOTSOCK;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", socket_fd);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct ucred listener;
    socklen_t size = sizeof(listener);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &listener, &size) < 0)
        return -errno;
    return listener.pid == peer ? take_fd(&fd) : -EPERM;
}

int ipc_exchange_start(struct ipc_exchange *exchange, int socket_fd, pid_t peer, enum ipc_command command,
                       struct cursor payload, uint64_t deadline)
{
    ipc_exchange_end(exchange);
    AUTO_TEXT struct text request = {0};
    ipc_encode_request(command, payload, &request);
    AUTO_CLOSE int fd = request.failed ? -ENOMEM : connect_to(socket_fd, peer);
    if (fd < 0)
        return fd;
    /* A new connection always has room for a message this small. */
    if (send(fd, request.bytes, request.length, MSG_NOSIGNAL) != (ssize_t)request.length)
        return -ECONNRESET;
    exchange->fd = take_fd(&fd);
    exchange->deadline = deadline;
    return 0;
}

int ipc_exchange_poll(struct ipc_exchange *exchange, struct cursor *ret_payload)
{
    for (;;) {
        const int result = ipc_decode_reply(cursor_over(exchange->reply.bytes, exchange->reply.length), ret_payload);
        if (result != -EAGAIN)
            return result;
        char chunk[4096];
        const ssize_t count = recv(exchange->fd, chunk, sizeof(chunk), 0);
        if (count < 0 && errno == EAGAIN)
            return clock_now() < exchange->deadline ? -EAGAIN : -ETIMEDOUT;
        if (count <= 0)
            return -ECONNRESET;
        text_append(&exchange->reply, chunk, (size_t)count);
        if (exchange->reply.failed)
            return -ENOMEM;
    }
}

void ipc_exchange_end(struct ipc_exchange *exchange)
{
    close_fd(&exchange->fd);
    text_done(&exchange->reply);
}
