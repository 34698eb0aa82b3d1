/* Compares the runs of two sides, and writes the result. */
#pragma once

#include "userspace/cmd/presentation.h"

struct comparison {
    ARRAY(struct profile) runs[2]; /* by side; each has at least one */
    enum exhibit_scale scale;
    bool is_gate; /* so the growth must mean something */

    /* Once it is written. */
    double growth;
    bool is_noise;
};

/* Says what is wrong, if anything, and returns an exit status. */
int comparison_write(struct comparison *comparison, const struct presentation *presentation);
void comparison_done(struct comparison *comparison);
