/* Turns a profile into what the user asked to see. In the result each name is safe to print and belongs to exactly one
 * function, and the labels that were asked for are frames at the root. Counts are at one rate. */
#pragma once

#include "userspace/profile/profile.h"

struct view_options {
    enum label roots[LABEL_COUNT];
    size_t root_count;
    bool has_raw_names;
    unsigned kept_labels; /* a bit for each label that the samples keep */
};

/* Fills a zeroed `shown`, which must be released after a failure too. */
int view_apply(const struct profile *profile, const struct view_options *options, struct profile *shown);
