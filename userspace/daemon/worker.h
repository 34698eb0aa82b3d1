/* A thread for slow work, which the sampling loop can wake and stop without ever waiting for it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define WORKER_NO_DEADLINE UINT64_MAX

struct worker {
    pthread_t thread;
    bool is_started;
    int wake_fd, stop_fd; /* `stop_fd` is readable once the worker is to end */
};

int worker_start(struct worker *worker, const char *name, void *(*run)(void *), void *context);
void worker_wake(const struct worker *worker);
/* Asks the thread to end, and gives whether it has. */
bool worker_try_stop(struct worker *worker);
/* Waits for the thread to end. Does nothing to a worker that has not started. */
void worker_stop(struct worker *worker);

/* For the thread itself. Both return false once it is to end; only the first ends early on a wake-up. */
bool worker_wait(const struct worker *worker, uint64_t deadline);
bool worker_pause(const struct worker *worker, uint64_t duration);
