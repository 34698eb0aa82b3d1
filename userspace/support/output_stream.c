#include "userspace/support/output_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/io.h"

#define PATIENCE_MILLISECONDS 1000
#define OPEN_PAUSE_MILLISECONDS 20

struct stream {
    int fd;
    bool may_stall, waits;
    int *error;
    char buffer[64 * KIB];
};

static bool is_asked_to_end(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
                                         sigismember(&pending, SIGQUIT) || sigismember(&pending, SIGHUP));
}

int output_stream_open_fd(int folder_fd, const char *name, int flags, bool waits)
{
    for (unsigned pauses = 0;; pauses++) {
        const int fd = io_open(folder_fd, name, flags | O_WRONLY | O_NONBLOCK | O_NOCTTY);
        if (fd != -ENXIO || !waits)
            return fd;
        if (pauses >= PATIENCE_MILLISECONDS / OPEN_PAUSE_MILLISECONDS && is_asked_to_end())
            return -EINTR;
        (void)poll(NULL, 0, OPEN_PAUSE_MILLISECONDS);
    }
}

static int await_room(const struct stream *stream)
{
    struct pollfd wanted = {.fd = stream->fd, .events = POLLOUT};
    while (poll(&wanted, 1, PATIENCE_MILLISECONDS) == 0)
        if (!stream->waits || is_asked_to_end())
            return stream->waits ? -EINTR : -EAGAIN;
    return 0;
}

static ssize_t write_all(void *context, const char *bytes, size_t size)
{
    const struct stream *stream = context;
    size_t done = 0;
    while (done < size && *stream->error == 0) {
        if (stream->may_stall && (*stream->error = await_room(stream)) < 0)
            break;
        /* A pipe that has room takes this much without blocking. */
        const size_t piece = stream->may_stall ? MIN(size - done, PIPE_BUF) : size - done;
        const ssize_t count = write(stream->fd, bytes + done, piece);
        if (count < 0 && errno != EAGAIN && errno != EINTR)
            *stream->error = -errno;
        done += (size_t)MAX(count, 0);
    }
    return (ssize_t)done;
}

static int close_stream(void *context)
{
    AUTO_FREE struct stream *stream = context;
    return close(stream->fd);
}

FILE *output_stream_over(int fd, bool waits, int *error)
{
    struct stat status;
    struct stream *stream = malloc(sizeof(*stream));
    FILE *out = stream && fstat(fd, &status) == 0
                    ? fopencookie(stream, "w", (cookie_io_functions_t){.write = write_all, .close = close_stream})
                    : NULL;
    if (!out) {
        free(stream);
        close_fd(&fd);
        return NULL;
    }
    stream->fd = fd;
    stream->may_stall = !S_ISREG(status.st_mode);
    stream->waits = waits;
    stream->error = error;
    (void)setvbuf(out, stream->buffer, _IOFBF, sizeof(stream->buffer));
    return out;
}
