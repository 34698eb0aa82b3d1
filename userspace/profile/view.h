/* A view is the options that say what the user wants to see of a profile. Applying it gives another profile, in which
 * each name is safe to print and belongs to exactly one function, the labels of --by are frames at the root, and all
 * counts are at one rate. */
#pragma once

#include "userspace/profile/profile.h"
#include "userspace/support/pattern.h"

#define VIEW_MAX_ROOTS 16U

enum view_lines {
    VIEW_LINES_DROPPED,
    VIEW_LINES_IN_NAMES,
    VIEW_LINES_KEPT, /* beside the names, so that one name may belong to several functions */
};

struct view_options {
    const char *roots[VIEW_MAX_ROOTS]; /* the names of labels */
    size_t root_count;
    bool has_raw_names;
    enum view_lines lines;
    const struct pattern *focus;           /* if set, only stacks with a frame that matches it are kept */
    const struct pattern *hide;            /* if set, the frames that match it are taken out; labels are not */
    bool (*keeps_label)(const char *name); /* if it is not set, the samples keep no label */
    bool keeps_times;
};

/* Fills a zeroed `shown`, which must be released after a failure too. */
int view_apply(const struct profile *profile, const struct view_options *options, struct profile *shown,
               struct text *why);
