/* Sends the store's windows to Pyroscope, oldest first, on a thread of its own. The store is the spool: a file in it
 * says how far the pushing has come, so it resumes after an outage or a restart. */
#pragma once

#include "userspace/daemon/config.h"
#include "userspace/daemon/health.h"
#include "userspace/daemon/worker.h"
#include "userspace/store/store.h"

struct push_position {
    uint64_t serial;   /* the windows before this one are done */
    uint64_t requests; /* and so many requests of this one */
};

struct pusher {
    struct worker worker;
    const struct config *config;
    const struct store *store;
    struct counters *counters;
    struct push_position position;
    bool is_failing, is_dropping; /* so that a trouble is logged when it begins and when it ends */
};

struct push_position pusher_read_position(const struct store *store);
/* Does nothing if no server is set. Wake and stop it through its worker. */
int pusher_start(struct pusher *pusher, const struct config *config, const struct store *store,
                 struct counters *counters);
