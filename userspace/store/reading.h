/* Reads the windows of a listing one by one, each with all its parts. A filter chooses processes, and the reading adds
 * up when they were there and how many samples are missing. */
#pragma once

#include "userspace/store/store.h"
#include "userspace/store/window_file.h"

/* Set the first six, and leave the rest zero. */
struct reading {
    const struct store *store;
    const struct store_listing *listing;
    pprof_filter_fn *filter; /* may be NULL */
    void *context;
    bool is_of_processes;                    /* the times are those of the chosen processes, and not of their windows */
    void (*note_flaw)(const char *sentence); /* is told of each file that is damaged or missing; may be NULL */

    size_t next_file;
    struct store_window window; /* the last one read */
    struct window_notes notes;
    struct hash_map chosen_pids;
    bool has_failed;

    size_t window_count; /* with chosen samples */
    uint64_t start, end;
    struct quality quality;   /* inexact samples of the chosen processes; the other counts are of all */
    size_t uncounted_windows; /* that say nothing of these */
    size_t incomplete_windows;
};

/* Adds the chosen samples of the next window to `profile`. 1 if there was one, 0 at the end, or -ENOMEM. */
int reading_next(struct reading *reading, struct profile *profile);
void reading_done(struct reading *reading);
