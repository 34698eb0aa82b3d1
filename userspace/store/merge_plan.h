/* Decides what to merge next. Time is cut into slots of three lengths: ten windows, ten minutes and an hour. Once a
 * shortest slot is over, its windows are merged; once a longer one is, its merged files are. So a query reads few
 * windows and few files, and a sample is written at most four times. */
#pragma once

#include "userspace/store/store.h"

/* Set the first four, and leave the rest zero. */
struct merge_plan {
    const struct store *store;
    uint64_t window;    /* the usual length */
    uint64_t max_bytes; /* of the store. It loses a merged file at a time, so none may be a large part of it */
    int cancel_fd;

    struct hash_map refused; /* the runs that are not tried again */
};

/* Merges the oldest run that is due at `now`, among the files before `end_serial`. Gives 1 if it has, and 0 if there is
 * none. After a failure, `why` says which files stay as they are; unless the cause may pass, they are not tried again.
 */
int merge_plan_step(struct merge_plan *plan, uint64_t now, uint64_t end_serial, struct text *why);
void merge_plan_done(struct merge_plan *plan);
