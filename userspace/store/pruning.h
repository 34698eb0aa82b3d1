/* Keeps the store within its age and its size. */
#pragma once

#include "userspace/store/store.h"

struct pruning {
    uint64_t oldest_end, max_bytes;
    uint64_t unsent_serial; /* an exporter still needs the windows from this one on */

    /* The results. */
    size_t listed_count;
    size_t cut_count; /* of files whose samples are lost for lack of room */
    uint64_t cut_until;
};

/* Deletes what has ended before `oldest_end`. While more than `max_bytes` are left, it deletes windows that a merged
 * file covers, and then the oldest history. The newest window stays. */
void pruning_run(struct pruning *pruning, const struct store *store);
/* Up to when history has been deleted for lack of room; 0 if all that is missing would be too old anyway. */
uint64_t pruning_read_cut(const struct store *store);
