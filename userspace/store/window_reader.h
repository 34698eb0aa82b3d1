/* Reads one window, part by part. */
#pragma once

#include "userspace/store/catalog.h"
#include "userspace/store/store.h"

/* Set the first five, and leave the rest zero. */
struct window_reader {
    const struct store *store;
    pprof_filter_fn *filter; /* may be NULL */
    /* Gets the samples of each part, once the catalog has them. A negative errno ends the reading. */
    int (*take)(void *context, const struct catalog *catalog, const struct piece *piece);
    void *context;
    struct text *flaws; /* gets a line for each file that is damaged or missing */

    struct catalog catalog; /* of that window alone */
};

/* How many of the `count` files from `first` on are parts of its window. */
size_t window_reader_count_parts(const struct store_file *first, size_t count);
/* -ENOENT if a file has been deleted since it was listed. Release the catalog afterwards. */
int window_reader_run(struct window_reader *reader, const struct store_file *parts, size_t count);
