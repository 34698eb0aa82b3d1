/* A pusher hands the store's windows to one exporter, oldest first, and tries again after a failure. The store itself
 * is the queue: a file in it holds the pusher's position, so pushing resumes after an outage or a restart. Each pusher
 * has its own thread and position, so a server that is down holds up no other. */
#pragma once

#include "userspace/daemon/exporter.h"
#include "userspace/daemon/health.h"
#include "userspace/daemon/worker.h"
#include "userspace/store/store.h"

#define PUSHER_COUNT 2 /* one for each exporter */
#define PUSHER_INSTANCE_DIGITS 16

struct push_position {
    uint64_t serial;   /* the windows before this one are done */
    uint64_t requests; /* and so many requests of this one */
};

struct pusher {
    struct worker worker;
    const struct exporter *exporter;
    const struct config *config;
    const struct store *store;
    struct counters *counters;
    struct push_position position;
    char instance[PUSHER_INSTANCE_DIGITS + 1];
    uint64_t sent_count;
    uint64_t asked_pause;         /* by the server, in its last reply */
    bool is_failing, is_dropping; /* so that a trouble is logged when it begins and when it ends */
};

/* A zeroed set is stopped. */
struct pushers {
    struct pusher all[PUSHER_COUNT];
};

/* The least serial that no exporter, in use or not, would take for a window that it has already sent. */
uint64_t pushers_first_free_serial(const struct store *store);
/* The least serial that an exporter in use has yet to send; UINT64_MAX if there is no such exporter. */
uint64_t pushers_first_unsent_serial(const struct config *config, const struct store *store);
/* Starts those that the configuration asks for. */
int pushers_start(struct pushers *pushers, const struct config *config, const struct store *store,
                  struct counters *counters);
/* Tells them that the store has a new window. */
void pushers_wake(const struct pushers *pushers);
/* As worker_try_stop() and worker_stop(), for all of them. */
bool pushers_try_stop(struct pushers *pushers);
void pushers_stop(struct pushers *pushers);
