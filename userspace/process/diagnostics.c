#include "userspace/process/diagnostics.h"

#include "base/clock.h"
#include "userspace/process/diagnostics_socket.h"
#include "userspace/process/process_limits.h"

#define DESCRIPTORS_TO_END 2
#define FIRST_AOT_WITH_EVENTS 10
#define WITH_EVENTS "with <EventSourceSupport>true</EventSourceSupport>"

int diagnostics_has_started(const struct live_process *process)
{
    const pid_t finalizer = live_process_find_thread(process, ".NET Finalizer");
    return MIN(finalizer, 1);
}

/* The threads that stream events have the same name, but are younger. */
pid_t diagnostics_find_thread(const struct live_process *process)
{
    return live_process_find_thread(process, DIAGNOSTICS_THREAD_NAME);
}

/* A runtime that has no descriptor for a connection tries to accept it again and again, and takes a whole core. */
static int check_descriptors(struct diagnostics *diagnostics, enum ipc_command command)
{
    const bool is_ending = command == IPC_DISABLE_PERF_MAP || command == IPC_STOP_TRACING;
    struct process_limits limits;
    int has_enough = process_limits_read(diagnostics->process, &limits);
    if (has_enough == 0)
        has_enough = process_limits_has_descriptors(diagnostics->process, &limits,
                                                    is_ending ? DESCRIPTORS_TO_END : DIAGNOSTICS_DESCRIPTORS_TO_BEGIN);
    if (has_enough > 0)
        return 0;
    if (has_enough < 0)
        text_printf(&diagnostics->trouble, "dnprof could not read the limits of the process (%s)",
                    strerror(-has_enough));
    else
        text_add(&diagnostics->trouble, "the process is at or near its limit of open files");
    return has_enough < 0 ? has_enough : -EMFILE;
}

int diagnostics_check_support(struct diagnostics *diagnostics)
{
    text_clear(&diagnostics->trouble);
    if (!diagnostics->aot_major)
        return 0;
    /* Before .NET 10 its threads have no names, so there is no telling when it has started. */
    if (diagnostics->aot_major < FIRST_AOT_WITH_EVENTS)
        return EXPLAIN(&diagnostics->trouble, -ENOTSUP,
                       "a Native AOT program must be published for .NET 10 or later, " WITH_EVENTS);
    if (diagnostics_has_started(diagnostics->process) > 0 && diagnostics_find_thread(diagnostics->process) == 0)
        return EXPLAIN(&diagnostics->trouble, -ENOTSUP,
                       "a Native AOT program must be published " WITH_EVENTS ", and run with diagnostics on");
    return 0;
}

int diagnostics_check(struct diagnostics *diagnostics, enum ipc_command command)
{
    if (diagnostics_check_support(diagnostics) < 0)
        return -ENOTSUP;
    if (diagnostics->socket_fd < 0)
        diagnostics->socket_fd = diagnostics_socket_find(diagnostics->process, &diagnostics->trouble);
    if (diagnostics->socket_fd < 0)
        return diagnostics->socket_fd;
    const int result = file_access_check(diagnostics->process->files, diagnostics->socket_fd);
    if (result < 0)
        return EXPLAIN(&diagnostics->trouble, result, "the file system of the diagnostics socket does not answer");
    return check_descriptors(diagnostics, command);
}

int diagnostics_send(struct diagnostics *diagnostics, enum ipc_command command, struct cursor payload, uint64_t timeout,
                     struct ipc_exchange *exchange)
{
    int result = diagnostics_check(diagnostics, command);
    if (result < 0)
        return result;
    result = ipc_exchange_start(exchange, diagnostics->socket_fd, diagnostics->process->pid, command, payload,
                                clock_now() + timeout);
    if (result < 0)
        text_printf(&diagnostics->trouble, "the diagnostics socket cannot be used (%s)",
                    result == -EPERM ? "another process listens there" : strerror(-result));
    return result;
}

void diagnostics_done(struct diagnostics *diagnostics)
{
    close_fd(&diagnostics->socket_fd);
    text_done(&diagnostics->trouble);
}
