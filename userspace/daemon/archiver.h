/* Writes finished windows to the store, prunes it, and writes the metrics, on a thread of its own, so that a slow or
 * full disk never holds sampling up. It runs the merger and the pushers. */
#pragma once

#include "userspace/daemon/merger.h"
#include "userspace/daemon/pusher.h"
#include "userspace/store/open_window.h"

#define ARCHIVER_MAX_WAITING 8

struct archiver {
    struct worker worker;
    struct pushers pushers;
    struct merger merger;
    const struct config *config;
    const struct store *store;
    struct counters *counters;
    uint64_t trusted_wall_offset, trusted_at;
    uint64_t next_serial;
    uint64_t next_prune;
    bool is_store_failing, is_metrics_failing, has_cut_history;
    int asking_fd;        /* for readers who want the open window; or -1 */
    struct askers askers; /* those who wait for the next window to be submitted */

    pthread_mutex_t lock;
    struct bundle waiting[ARCHIVER_MAX_WAITING]; /* oldest first */
    size_t waiting_count;
    struct askers served; /* those whose window has been submitted */
    struct bundle gap;    /* stands for the dropped windows, with their times and counts, if it has a kind */
};

#define ARCHIVER_STOPPED ((struct archiver){.asking_fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER})

/* What it is given must outlive its running. It may be started again after it has stopped. */
int archiver_start(struct archiver *archiver, const struct config *config, const struct store *store,
                   struct counters *counters);
/* Takes the profiles over. Windows that cannot be written wait; when too many do, the oldest is dropped, and
 * a window without samples will say so. */
void archiver_submit(struct archiver *archiver, struct bundle *window);
/* Whether a reader waits for the window that is open. The next one that is submitted is the answer. */
bool archiver_is_asked(struct archiver *archiver);
/* Gives whether it has stopped; if not, call it again later. Windows that are submitted meanwhile wait for the next
 * start. */
bool archiver_try_stop(struct archiver *archiver);
/* If it is running, it tries once more to write what is waiting. */
void archiver_done(struct archiver *archiver);
