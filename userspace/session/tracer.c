#include "userspace/session/tracer.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "userspace/process/crash_dumps.h"

struct tracer {
    struct launch *launch;
    struct sampler *sampler;
    struct ring_buffer *births;
    int loop_end, thread_end; /* notices pass to the loop, and pids to let go pass back */
    int child_signal_fd;
    pthread_t thread;
    pid_t leaving; /* has been interrupted, to be traced no longer */
    int refusal;
    bool is_running;
    bool tells_of_births;
};

static int seize(pid_t pid)
{
    return ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT) < 0 ? errno : 0;
}

static bool tell(const struct tracer *tracer, struct tracer_notice notice)
{
    return send(tracer->thread_end, &notice, sizeof(notice), MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

/* A thread has one tracer at most, and the runtime's dump writer needs to be that of every thread. */
static void make_way_for(struct tracer *tracer, pid_t child)
{
    const pid_t dumped = crash_dumps_find_dumped(child);
    if (dumped && ptrace(PTRACE_DETACH, dumped, 0, 0) < 0 && ptrace(PTRACE_INTERRUPT, dumped, 0, 0) == 0)
        tracer->leaving = dumped;
}

/* Making way is a race, and a crash dump is too precious to lose it. */
static void let_go(pid_t pid)
{
    (void)ptrace(crash_dumps_are_enabled(pid) ? PTRACE_DETACH : PTRACE_CONT, pid, 0, 0);
}

static int take_birth(void *context, void *record, size_t size)
{
    struct tracer *tracer = context;
    const pid_t pid = *(const pid_t *)record;
    (void)size;
    make_way_for(tracer, pid);
    if (!crash_dumps_are_enabled(pid))
        (void)seize(pid); /* it may have gone, or have a debugger */
    if (tracer->tells_of_births)
        (void)tell(tracer, (struct tracer_notice){.pid = pid});
    return 0;
}

static void take_stop(struct tracer *tracer, pid_t pid, int status)
{
    const int event = status >> 16;
    const long signal = event ? 0 : WSTOPSIG(status);
    if (pid == tracer->leaving) {
        tracer->leaving = 0;
        (void)ptrace(PTRACE_DETACH, pid, 0, signal);
    } else if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP) {
        (void)ptrace(PTRACE_LISTEN, pid, 0, 0); /* job control has stopped it, and it stays so */
    } else if (event != PTRACE_EVENT_EXEC && event != PTRACE_EVENT_EXIT) {
        (void)ptrace(PTRACE_CONT, pid, 0, signal);
    } else if (!tell(tracer, (struct tracer_notice){pid, .is_held = true})) {
        let_go(pid);
    }
}

static void take_changes(struct tracer *tracer)
{
    struct signalfd_siginfo signal;
    (void)!read(tracer->child_signal_fd, &signal, sizeof(signal));
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        if (WIFSTOPPED(status)) {
            take_stop(tracer, pid, status);
            continue;
        }
        sampler_unwatch(tracer->sampler, pid);
        if (pid == tracer->launch->pid) {
            tracer->launch->wait_status = status;
            tracer->launch->is_reaped = true;
        }
    }
}

/* When this thread ends, the kernel lets go of all that it traces. */
static void *trace(void *context)
{
    struct tracer *tracer = context;
    const int error = seize(tracer->launch->pid);
    (void)send(tracer->thread_end, &error, sizeof(error), MSG_NOSIGNAL);
    for (;;) {
        struct pollfd sources[] = {{.fd = tracer->thread_end, .events = POLLIN},
                                   {.fd = tracer->child_signal_fd, .events = POLLIN},
                                   {.fd = ring_buffer__epoll_fd(tracer->births), .events = POLLIN}};
        (void)poll(sources, COUNT_OF(sources), -1);
        (void)ring_buffer__consume(tracer->births);
        take_changes(tracer);
        pid_t pid;
        if (!sources[0].revents)
            continue;
        if (recv(tracer->thread_end, &pid, sizeof(pid), 0) <= 0)
            return NULL;
        let_go(pid);
    }
}

DEFINE_AUTO(struct tracer *, tracer_free)

int tracer_new(struct launch *launch, struct sampler *sampler, bool tells_of_births, struct tracer **ret_tracer)
{
    AUTO(tracer_free_pointer) struct tracer *tracer = malloc(sizeof(*tracer));
    if (!tracer)
        return -ENOMEM;
    *tracer = (struct tracer){
        launch, sampler, .loop_end = -1, .thread_end = -1, .child_signal_fd = -1, .tells_of_births = tells_of_births};
    sigset_t child_signal;
    (void)sigemptyset(&child_signal);
    (void)sigaddset(&child_signal, SIGCHLD);
    (void)sigprocmask(SIG_BLOCK, &child_signal, NULL);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    tracer->loop_end = ends[0];
    tracer->thread_end = ends[1];
    tracer->child_signal_fd = signalfd(-1, &child_signal, SFD_NONBLOCK | SFD_CLOEXEC);
    if (tracer->child_signal_fd < 0 ||
        !(tracer->births = ring_buffer__new(sampler_births_fd(sampler), take_birth, tracer, NULL)))
        return -errno;

    const int error = pthread_create(&tracer->thread, NULL, trace, tracer);
    if (error)
        return -error;
    tracer->is_running = true;
    (void)recv(tracer->loop_end, &tracer->refusal, sizeof(tracer->refusal), 0);
    *ret_tracer = TAKE(tracer);
    return 0;
}

void tracer_free(struct tracer *tracer)
{
    if (!tracer)
        return;
    close_fd(&tracer->loop_end);
    if (tracer->is_running)
        (void)pthread_join(tracer->thread, NULL);
    ring_buffer__free(tracer->births);
    close_fd(&tracer->thread_end);
    close_fd(&tracer->child_signal_fd);
    free(tracer);
}

int tracer_refusal(const struct tracer *tracer)
{
    return -tracer->refusal;
}

int tracer_fd(const struct tracer *tracer)
{
    return tracer->loop_end;
}

struct tracer_notice tracer_next_notice(const struct tracer *tracer)
{
    struct tracer_notice notice = {0};
    (void)recv(tracer->loop_end, &notice, sizeof(notice), MSG_DONTWAIT);
    return notice;
}

void tracer_let_go(const struct tracer *tracer, struct tracer_notice notice)
{
    if (notice.is_held)
        (void)send(tracer->loop_end, &notice.pid, sizeof(notice.pid), MSG_NOSIGNAL);
}
