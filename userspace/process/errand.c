#include "userspace/process/errand.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"

#define LEAST_PATIENCE MILLISECONDS(100)
#define MOST_PATIENCE SECONDS(2)
#define POLL_MILLISECONDS 10
#define IDLE_SECONDS 2 /* after which a helper exits, as it keeps a copy of dnprof's memory */
#define MAX_STUCK_HELPERS 32
#define MAX_READ_BYTES (64 * KIB)

enum operation {
    OPERATION_RESOLVE,
    OPERATION_READ,
    OPERATION_PING,
};

/* A message is this, a descriptor, and some bytes: a path in a request, or what was read in a reply. */
struct header {
    int64_t result;
    uint64_t offset, size;
    int32_t operation, flags;
};

struct helper {
    int fd;
    pid_t pid;
    uint64_t culprit; /* of one that is stuck */
};

static struct {
    struct helper ready; /* its pid is 0 if there is none */
    struct helper stuck[MAX_STUCK_HELPERS];
    size_t stuck_count;
    errand_urgency_fn *is_urgent;
    void *context;
} errands;

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

void errand_set_urgency(errand_urgency_fn *is_urgent, void *context)
{
    errands.is_urgent = is_urgent;
    errands.context = context;
}

static bool send_message(int socket_fd, const struct header *header, int fd, const void *bytes, size_t size)
{
    union control control = {.header = {CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
    struct iovec parts[] = {{(void *)header, sizeof(*header)}, {(void *)bytes, size}};
    const struct msghdr message = {
        .msg_iov = parts, .msg_iovlen = 2, .msg_control = &control, .msg_controllen = fd < 0 ? 0 : sizeof(control)};
    return sendmsg(socket_fd, &message, MSG_NOSIGNAL) > 0;
}

/* `*ret_fd` is -EMFILE unless a descriptor has come. */
static bool receive_message(int socket_fd, struct header *header, int *ret_fd, void *bytes, size_t size)
{
    union control control = {0};
    struct iovec parts[] = {{header, sizeof(*header)}, {bytes, size}};
    struct msghdr message = {
        .msg_iov = parts, .msg_iovlen = 2, .msg_control = &control, .msg_controllen = sizeof(control)};
    const bool has_come = recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC) >= (ssize_t)sizeof(*header);
    *ret_fd = -EMFILE;
    if (has_come && message.msg_controllen > 0)
        memcpy(ret_fd, CMSG_DATA(&control.header), sizeof(*ret_fd));
    return has_come;
}

/* Takes over `fd`. */
static void serve_request(int socket_fd, struct header *header, int fd, char *bytes)
{
    AUTO_CLOSE int given = fd;
    AUTO_CLOSE int opened = -1;
    struct statfs disk;
    if (header->operation == OPERATION_RESOLVE) {
        header->result = opened = io_resolve(given, bytes, header->flags, 0);
    } else if (header->operation == OPERATION_READ) {
        AUTO_CLOSE int file = io_reopen_regular(take_fd(&given));
        header->result = file < 0 ? file : io_pread(file, bytes, header->size, header->offset);
    } else {
        header->result = fstatfs(given, &disk) < 0 ? -errno : 0;
    }
    const bool has_bytes = header->operation == OPERATION_READ && header->result > 0;
    (void)send_message(socket_fd, header, opened, bytes, has_bytes ? (size_t)header->result : 0);
}

/* dnprof has threads, so after the fork there must be nothing but system calls. */
__attribute__((noreturn)) static void serve(int socket_fd)
{
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)prctl(PR_SET_NAME, "dnprof errand");
    /* If it hangs, it must not keep dnprof's output, locks and connections open. */
    if (dup2(socket_fd, 0) < 0 || close_range(1, ~0U, 0) < 0)
        _exit(1);
    (void)setsockopt(0, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){IDLE_SECONDS, 0}, sizeof(struct timeval));
    static char bytes[MAX_READ_BYTES];
    struct header header;
    for (int fd; receive_message(0, &header, &fd, bytes, sizeof(bytes));)
        serve_request(0, &header, fd, bytes);
    _exit(0);
}

static int start_helper(struct helper *ret_helper)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    const pid_t pid = fork();
    if (pid == 0)
        serve(theirs);
    if (pid < 0)
        return -errno;
    *ret_helper = (struct helper){take_fd(&ours), .pid = pid};
    return 0;
}

/* For one that is in no errand, and so exits as soon as its socket is closed. */
static void dismiss(struct helper *helper)
{
    close_fd(&helper->fd);
    (void)waitpid(helper->pid, NULL, 0);
    helper->pid = 0;
}

static bool is_stuck(uint64_t culprit)
{
    for (size_t i = 0; i < errands.stuck_count; i++) {
        struct helper *helper = &errands.stuck[i];
        if (helper->culprit != culprit && errands.stuck_count < MAX_STUCK_HELPERS)
            continue;
        if (io_is_readable(helper->fd)) {
            dismiss(helper);
            errands.stuck[i--] = errands.stuck[--errands.stuck_count];
        } else if (helper->culprit == culprit) {
            return true;
        }
    }
    return errands.stuck_count == MAX_STUCK_HELPERS;
}

bool errand_is_out(uint64_t culprit)
{
    for (size_t i = 0; i < errands.stuck_count; i++)
        if (errands.stuck[i].culprit == culprit)
            return true;
    return false;
}

static bool await_reply(int fd)
{
    const uint64_t start = clock_now();
    for (struct pollfd reply = {.fd = fd, .events = POLLIN}; poll(&reply, 1, POLL_MILLISECONDS) <= 0;) {
        const uint64_t waited = clock_now() - start;
        if (waited > MOST_PATIENCE ||
            (waited > LEAST_PATIENCE && errands.is_urgent && errands.is_urgent(errands.context)))
            return false;
    }
    return true;
}

/* `buffer` has room for `request.size` bytes. */
static int64_t run(uint64_t culprit, struct header request, int fd, const char *path, void *buffer)
{
    if (is_stuck(culprit))
        return -ETIMEDOUT;
    struct helper *helper = &errands.ready;
    for (unsigned attempt = 0; attempt < 2; attempt++) { /* the first helper may just have exited */
        const int result = helper->pid ? 0 : start_helper(helper);
        if (result < 0)
            return result;
        const bool is_sent = send_message(helper->fd, &request, fd, path, strlen(path) + 1);
        if (is_sent && !await_reply(helper->fd)) {
            errands.stuck[errands.stuck_count++] = (struct helper){helper->fd, helper->pid, culprit};
            helper->pid = 0;
            return -ETIMEDOUT;
        }
        struct header reply;
        int opened;
        if (is_sent && receive_message(helper->fd, &reply, &opened, buffer, request.size))
            return request.operation == OPERATION_RESOLVE && reply.result >= 0 ? opened : reply.result;
        dismiss(helper);
    }
    return -EIO;
}

int errand_resolve(uint64_t culprit, int root_fd, const char *path, int flags)
{
    if (strlen(path) >= PATH_MAX)
        return -ENAMETOOLONG;
    return (int)run(culprit, (struct header){.operation = OPERATION_RESOLVE, .flags = flags}, root_fd, path, NULL);
}

ssize_t errand_read(uint64_t culprit, int path_fd, void *buffer, size_t size, uint64_t offset)
{
    size_t done = 0;
    for (int64_t count = 1; done < size && count > 0; done += (size_t)count) {
        const struct header request = {
            .operation = OPERATION_READ, .offset = offset + done, .size = MIN(size - done, MAX_READ_BYTES)};
        count = run(culprit, request, path_fd, "", (uint8_t *)buffer + done);
        if (count < 0)
            return count;
    }
    return (ssize_t)done;
}

int errand_ping(uint64_t culprit, int path_fd)
{
    return (int)run(culprit, (struct header){.operation = OPERATION_PING}, path_fd, "", NULL);
}
