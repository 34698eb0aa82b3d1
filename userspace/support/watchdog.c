#include "userspace/support/watchdog.h"

#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/macros.h"

#define ROUND MILLISECONDS(500)
#define MAX_ROUNDS_UNFED 8

static struct {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t has_ended;
    bool is_running, has_cut;
    unsigned rounds_unfed;
    ARRAY(int) sockets;
} watchdog = {.lock = PTHREAD_MUTEX_INITIALIZER, .has_ended = PTHREAD_COND_INITIALIZER};

static struct timespec timespec_of(uint64_t time)
{
    return (struct timespec){(time_t)(time / SECONDS(1)), (long)(time % SECONDS(1))};
}

static void mask_signal(int how, int number)
{
    sigset_t set;
    (void)sigemptyset(&set);
    (void)sigaddset(&set, number);
    (void)pthread_sigmask(how, &set, NULL);
}

static bool is_pending(int number)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, number) == 1;
}

static void cut_sockets(void)
{
    ARRAY_FOREACH(fd, &watchdog.sockets)
        (void)shutdown(*fd, SHUT_RDWR);
    watchdog.has_cut |= watchdog.sockets.count > 0;
}

/* The timer expires only if this thread misses a round. Its signal goes to this thread alone, so that the others do not
 * take it for a user's. */
static void *watch(void *unused)
{
    (void)unused;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGCONT, ._sigev_un._tid = gettid()};
    timer_t timer;
    const bool has_timer = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
    (void)pthread_mutex_lock(&watchdog.lock);
    while (watchdog.is_running) {
        if (has_timer)
            (void)timer_settime(timer, 0, &(struct itimerspec){.it_value = timespec_of(2 * ROUND)}, NULL);
        const struct timespec end = timespec_of(clock_read(CLOCK_MONOTONIC) + ROUND);
        (void)pthread_cond_clockwait(&watchdog.has_ended, &watchdog.lock, CLOCK_MONOTONIC, &end);
        if (++watchdog.rounds_unfed == MAX_ROUNDS_UNFED)
            cut_sockets();
    }
    (void)pthread_mutex_unlock(&watchdog.lock);
    if (has_timer)
        (void)timer_delete(timer);
    return NULL;
}

/* The kernel discards a pending SIGCONT whenever a stop signal is sent. So a blocked one that stays pending shows that
 * the last word was to run. */
static void note_running(void)
{
    (void)kill(getpid(), SIGCONT);
}

int watchdog_start(void)
{
    mask_signal(SIG_BLOCK, SIGCONT);
    note_running();
    mask_signal(SIG_BLOCK, SIGTSTP);

    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    watchdog.is_running = true;
    const int error = pthread_create(&watchdog.thread, NULL, watch, NULL);
    if (error)
        watchdog.is_running = false;
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -error;
}

static void end_thread(void)
{
    (void)pthread_mutex_lock(&watchdog.lock);
    watchdog.is_running = false;
    (void)pthread_cond_signal(&watchdog.has_ended);
    (void)pthread_mutex_unlock(&watchdog.lock);
    (void)pthread_join(watchdog.thread, NULL);
    ARRAY_DONE(&watchdog.sockets);
}

bool watchdog_owes_stop(void)
{
    return watchdog.is_running && !is_pending(SIGCONT);
}

void watchdog_end(void)
{
    if (!watchdog.is_running)
        return;
    end_thread();
    if (!is_pending(SIGCONT) && !is_pending(SIGTSTP))
        (void)raise(SIGSTOP);
    mask_signal(SIG_UNBLOCK, SIGTSTP);
}

void watchdog_pay_stop(void)
{
    watchdog_end();
    (void)watchdog_start();
}

bool watchdog_feed(void)
{
    (void)pthread_mutex_lock(&watchdog.lock);
    const bool has_cut = watchdog.has_cut;
    watchdog.has_cut = false;
    watchdog.rounds_unfed = 0;
    watchdog.sockets.count = 0;
    (void)pthread_mutex_unlock(&watchdog.lock);
    return has_cut;
}

void watchdog_guard(int fd)
{
    (void)pthread_mutex_lock(&watchdog.lock);
    (void)ARRAY_PUSH(&watchdog.sockets, fd);
    (void)pthread_mutex_unlock(&watchdog.lock);
}
