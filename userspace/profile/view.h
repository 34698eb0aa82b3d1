/* Turns a profile into what the user asked to see. In the result each name is safe to print and belongs to exactly one
 * function, and the labels that were asked for are frames at the root. Counts are at one rate. */
#pragma once

#include "userspace/profile/profile.h"
#include "userspace/support/pattern.h"

enum view_lines {
    VIEW_LINES_DROPPED,
    VIEW_LINES_IN_NAMES,
    VIEW_LINES_KEPT, /* beside the names, so that one name may belong to several functions */
};

struct view_options {
    enum label roots[LABEL_COUNT];
    size_t root_count;
    bool has_raw_names;
    enum view_lines lines;
    const struct pattern *focus; /* if set, only stacks with a frame that matches it are kept */
    const struct pattern *hide;  /* if set, the frames that match it are taken out; labels are not */
    unsigned kept_labels;        /* a bit for each label that the samples keep */
};

/* Fills a zeroed `shown`, which must be released after a failure too. -ELOOP if a pattern passes its limit. */
int view_apply(const struct profile *profile, const struct view_options *options, struct profile *shown);
