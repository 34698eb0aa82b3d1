#include "userspace/capture/diagnostics.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"

bool diagnostics_has_started(const struct live_process *process)
{
    return live_process_has_thread(process, ".NET Finalizer");
}

static int find_socket(const struct live_process *process)
{
    const char *folder = live_process_getenv(process, "TMPDIR");
    AUTO_TEXT struct text path = {0};
    text_printf(&path, "%s/dotnet-diagnostic-%d-%" PRIu64 "-socket", folder ? folder : "/tmp", process->inner_pid,
                process->start_ticks);
    AUTO_CLOSE int fd = live_process_resolve(process, text_string(&path), O_NOFOLLOW);
    struct stat status;
    /* Who listens shows only once connected, and a hard link must not make dnprof connect to another user's socket. */
    return fd >= 0 && (fstat(fd, &status) < 0 || status.st_uid != process->uid) ? -EPERM : take_fd(&fd);
}

bool diagnostics_has_socket(const struct live_process *process)
{
    AUTO_CLOSE int socket_fd = find_socket(process);
    return socket_fd >= 0;
}

int diagnostics_send(const struct live_process *process, enum ipc_command command, struct cursor payload,
                     uint64_t timeout, struct ipc_exchange *exchange)
{
    AUTO_CLOSE int socket_fd = find_socket(process);
    if (socket_fd < 0)
        return socket_fd;
    return ipc_exchange_start(exchange, socket_fd, process->pid, command, payload, clock_now() + timeout);
}
