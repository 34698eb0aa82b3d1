/* Self and total weights by function, and by caller. A function that recurs in a stack counts once for it. */
#pragma once

#include "userspace/profile/exhibit.h"

struct method_total {
    double self, total; /* in the units of the exhibit's later side */
};

struct method_totals {
    const struct profile *stacks;
    struct method_total *functions;
    double *node_totals;
    bool *is_outermost; /* by node: no caller, near or far, is the same function */
};

/* `totals` must be released after a failure too. */
int method_totals_init(struct method_totals *totals, const struct exhibit *exhibit, enum exhibit_side side);
void method_totals_done(struct method_totals *totals);
