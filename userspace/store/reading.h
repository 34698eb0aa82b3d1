/* Reads a stretch of the store's history, from windows and merged files alike, each sample once. It adds up when the
 * chosen processes were there and how many samples are missing. */
#pragma once

#include "userspace/store/inventory.h"
#include "userspace/store/store.h"

#define READING_MAX_MOMENTS 1000000U

/* Each function may be NULL. */
struct reading_options {
    enum event_kind kind;
    uint64_t since, until; /* a window without times counts whole if these touch it */
    uint64_t warm_up;      /* so much of the start of each process is left out */
    bool (*chooses)(void *context, const struct label *labels, size_t count); /* by the labels of a process */
    void (*reduce)(void *context, struct label *labels, size_t count);        /* as in an excerpt */
    void *context;
    bool is_of_processes; /* the profile's times are those of the chosen processes, and not of their windows */
    bool wants_samples, keeps_times, drops_raw_names;
    bool wants_inventory;
};

/* A zeroed reading is empty. */
struct reading {
    struct profile profile;
    struct inventory inventory;
    bool has_too_many_times; /* so the profile has none */

    size_t window_count; /* with chosen processes */
    size_t timeless_windows;
    size_t uncounted_windows; /* that say nothing of their quality */
    size_t incomplete_windows;
    struct quality quality;  /* of whole windows. Inexact samples are the chosen processes', and the rest anyone's */
    uint64_t process_time;   /* of the chosen processes together */
    uint64_t unwatched_time; /* the part of it in which their runtimes were not asked for events */
    struct text flaws;       /* a line for each file that is damaged or missing */
};

/* Fills a zeroed `reading`. */
int reading_run(struct reading *reading, const struct store *store, const struct reading_options *options);
void reading_done(struct reading *reading);
