#include "userspace/daemon/worker.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/macros.h"

int worker_start(struct worker *worker, const char *name, void *(*run)(void *), void *context)
{
    worker->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    worker->stop_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    const int error =
        worker->wake_fd < 0 || worker->stop_fd < 0 ? errno : pthread_create(&worker->thread, NULL, run, context);
    worker->is_started = error == 0;
    if (worker->is_started) {
        (void)pthread_setname_np(worker->thread, name);
    } else {
        close_fd(&worker->wake_fd);
        close_fd(&worker->stop_fd);
    }
    return -error;
}

void worker_wake(const struct worker *worker)
{
    if (worker->is_started)
        (void)eventfd_write(worker->wake_fd, 1);
}

static bool stop(struct worker *worker, int (*join)(pthread_t, void **))
{
    if (!worker->is_started)
        return true;
    (void)eventfd_write(worker->stop_fd, 1);
    if (join(worker->thread, NULL) == EBUSY)
        return false;
    worker->is_started = false;
    close_fd(&worker->wake_fd);
    close_fd(&worker->stop_fd);
    return true;
}

bool worker_try_stop(struct worker *worker)
{
    return stop(worker, pthread_tryjoin_np);
}

void worker_stop(struct worker *worker)
{
    (void)stop(worker, pthread_join);
}

static bool wait_on(const struct worker *worker, nfds_t count, uint64_t deadline)
{
    struct pollfd signals[] = {{.fd = worker->stop_fd, .events = POLLIN}, {.fd = worker->wake_fd, .events = POLLIN}};
    (void)poll(signals, count, deadline == WORKER_NO_DEADLINE ? -1 : clock_milliseconds_until(deadline));
    eventfd_t wake_ups;
    if (signals[1].revents)
        (void)eventfd_read(worker->wake_fd, &wake_ups);
    return !signals[0].revents;
}

bool worker_wait(const struct worker *worker, uint64_t deadline)
{
    return wait_on(worker, 2, deadline);
}

bool worker_pause(const struct worker *worker, uint64_t duration)
{
    return wait_on(worker, 1, clock_now() + duration);
}
