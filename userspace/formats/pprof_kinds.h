/* How one pprof file holds several kinds of event. Each has two sample types, its count and its amount. pprof has room
 * for only one period, one stretch of time and one list of comments, so these are in comments that name the kind:
 *
 *     # wall: period 10101010, start 1798168200000000000, length 2000000000
 *     wall: 0 lost, 0 truncated, 0 inexact, 0 unnamed
 */
#pragma once

#include "userspace/profile/profile.h"

/* All in nanoseconds. */
struct pprof_extent {
    uint64_t period, start, end;
};

/* Appends the type of a kind's count, such as `wall_samples`. A plain `samples` would be in the file several times. */
void pprof_kinds_add_count_type(enum event_kind kind, struct text *out);
/* The unit of a kind's amount. */
const char *pprof_kinds_unit(enum event_kind kind);

/* Each appends a comment. */
void pprof_kinds_describe_extent(const struct profile *profile, struct text *out);
void pprof_kinds_describe_comment(enum event_kind kind, const char *comment, struct text *out);
/* Whether the comment has that kind's extent. */
bool pprof_kinds_parse_extent(const char *comment, enum event_kind kind, struct pprof_extent *ret_extent);
/* The comment as the profile of that kind has it, or NULL if it is an extent or about another kind. */
const char *pprof_kinds_parse_comment(const char *comment, enum event_kind kind);
