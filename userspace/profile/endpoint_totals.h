/* How the weight of an exhibit is shared among the values of the label `endpoint`. */
#pragma once

#include "userspace/profile/exhibit.h"

struct endpoint_total {
    const char *name;  /* `[no endpoint]` for the samples that have none */
    double weights[2]; /* by side, in the units of the later one */
};

struct endpoint_totals {
    ARRAY(struct endpoint_total) rows; /* in no order; empty if no sample has an endpoint */
    uint32_t *row_by_labels[2];        /* by side, for each set of labels that a sample has: the index + 1 */
    struct string_table names;
};

/* Fills a zeroed `totals`, which must be released after a failure too. */
int endpoint_totals_init(struct endpoint_totals *totals, const struct exhibit *exhibit);
/* The largest change comes first. `row_by_labels` no longer holds then. */
void endpoint_totals_sort(struct endpoint_totals *totals);
void endpoint_totals_done(struct endpoint_totals *totals);
