/* What a profile lacks, and the line that says so in summaries and in the comments of its files. */
#pragma once

#include "base/text.h"

struct quality {
    uint64_t lost;                        /* samples that found a buffer full: ours, or a runtime's for its events */
    uint64_t truncated, inexact, unnamed; /* of the samples that are there */
    uint64_t dropped;                     /* samples of windows that the daemon could not write */
    uint64_t missing_bytes;               /* an estimate of what lost allocation events stood for */
    uint64_t chained;                     /* samples that have their awaiting callers */
    uint64_t misfits;                     /* samples of resumed code whose callers could not be confirmed */
    uint64_t without_endpoint, without_trace; /* samples that lost such a label, as there were too many values */
};

/* Appends `0 lost, 0 truncated, 0 inexact, 0 unnamed`, and the other two unless they are 0. */
void quality_describe(const struct quality *quality, struct text *out);
/* Reads such a line, but for the missing bytes. */
bool quality_parse(const char *line, struct quality *ret_quality);
/* Appends a line on the labels that were left out, if any were. */
void quality_describe_labels(const struct quality *quality, struct text *out);
/* Adds the counts of such a line to `quality`, if it is one. */
bool quality_parse_labels(const char *line, struct quality *quality);
/* Takes `words`, and then a number, off the start of `*at`, if both are there. */
bool quality_read_number(const char **at, const char *words, uint64_t *ret_number);
