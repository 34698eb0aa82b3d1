/* A view is the options that say what the user wants to see of a profile. Applying it gives another profile, in which
 * each name is safe to print and belongs to exactly one function, the labels of --by are frames at the root, and all
 * counts are at one rate. */
#pragma once

#include "userspace/profile/label_filter.h"
#include "userspace/support/pattern.h"

#define VIEW_MAX_ROOTS 16U

enum view_lines {
    VIEW_LINES_DROPPED,
    VIEW_LINES_IN_NAMES,
    VIEW_LINES_KEPT, /* beside the names, so that one name may belong to several functions */
};

enum view_stacks {
    VIEW_STACKS_PHYSICAL,
    VIEW_STACKS_LOGICAL,
    VIEW_STACKS_BOTH, /* physical, with the awaiting frames left in for a format that keeps them apart */
};

/* How an awaiting frame of a logical stack, and an inlined frame, are told from the method's others, so that one name
 * may belong to several functions. With raw names, it is by the name. */
enum view_marks {
    VIEW_MARKS_DROPPED,
    VIEW_MARKS_IN_RAW_NAMES,
    VIEW_MARKS_KEPT, /* the same, but an awaiting frame has `is_awaiting` */
};

struct view_options {
    const char *roots[VIEW_MAX_ROOTS]; /* the names of labels */
    size_t root_count;
    bool has_raw_names;
    enum view_lines lines;
    enum view_stacks stacks;
    enum view_marks marks;
    const struct profile *peer;  /* if set, one that it is compared with: logical stacks are made alike in both */
    struct label_filter filter;  /* other samples are as if they had not been taken */
    bool may_be_foreign;         /* the samples may be another tool's */
    const struct pattern *focus; /* if set, only stacks with a frame that matches it are kept */
    const struct pattern *hide;  /* if set, the frames that match it are taken out; labels are not */
    bool (*keeps_label)(const char *name); /* if it is not set, the samples keep no label */
    bool keeps_times;
    bool drops_idle;       /* from elapsed time, the threads that have nothing to do */
    bool joins_lambdas;    /* those of one method get one name, as an edit may renumber them */
    uint64_t since, until; /* 0 for no limit. With one, the profile must have its times */
};

/* Whether the label is one of the roots, or the filter asks for it. */
bool view_needs_label(const struct view_options *options, const char *name);
/* Fills a zeroed `shown`, which must be released after a failure too. */
int view_apply(const struct profile *profile, const struct view_options *options, struct profile *shown,
               struct text *why);
