/* Chooses samples by their labels, as --where does. A zeroed filter lets all through. */
#pragma once

#include "userspace/profile/profile.h"

#define LABEL_FILTER_MAX_CONDITIONS 32U

/* Each condition is the name of a label, and as its value a pattern for label_matches(). */
struct label_filter {
    struct label conditions[LABEL_FILTER_MAX_CONDITIONS];
    size_t count;
};

/* Whether each label that the filter names matches one of the patterns given for it. */
bool label_filter_matches(const struct label_filter *filter, const struct label *labels, size_t count);
bool label_filter_matches_set(const struct label_filter *filter, const struct profile *profile, uint32_t labels);
/* The conditions that all samples of a process meet or miss alike. */
struct label_filter label_filter_of_processes(const struct label_filter *filter);
/* Appends the conditions, as in `endpoint=GET *, pid=7`. They are not made printable. */
void label_filter_describe(const struct label_filter *filter, struct text *out);
