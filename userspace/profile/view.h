/* Turns a profile into what the user asked to see. In the result each name is safe to print and belongs to exactly one
 * function, and the labels that were asked for are frames at the root. */
#pragma once

#include "userspace/profile/profile.h"

struct view_options {
    enum label roots[LABEL_COUNT];
    size_t root_count;
    bool has_raw_names;
};

/* Fills a zeroed `shown`, which must be released after a failure too. */
int view_apply(const struct profile *profile, const struct view_options *options, struct profile *shown);
