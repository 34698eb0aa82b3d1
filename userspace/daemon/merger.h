/* Merges the store's files on a thread of its own, as that may take seconds, in which windows must still be written. */
#pragma once

#include "userspace/daemon/config.h"
#include "userspace/daemon/health.h"
#include "userspace/daemon/worker.h"
#include "userspace/store/merge_plan.h"

/* A zeroed one is stopped. */
struct merger {
    struct worker worker;
    struct merge_plan plan;
    struct counters *counters;
    _Atomic uint64_t end_serial;
    bool is_failing;
};

int merger_start(struct merger *merger, const struct config *config, const struct store *store,
                 struct counters *counters);
/* Tells it that the windows before that serial are whole. */
void merger_wake(struct merger *merger, uint64_t end_serial);
