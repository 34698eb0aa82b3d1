/* Reads and writes the pprof format. docs/views.md says how a profile's labels, times, awaiting frames and kinds of
 * event are held.
 *
 * A function has the display name as its name, and the raw name as its system name. Its file name is the source file if
 * it has a line, else the assembly or library. The kind of a frame is the file name of its location's mapping. */
#pragma once

#include "base/cursor.h"
#include "userspace/profile/bundle.h"

#define PPROF_MAX_BYTES (256 * MIB)

/* A mapping's id is 1 + 2 × the kind of frame + whether it is a placeholder. */
#define PPROF_MAPPING_NAMES                                                                                            \
    "[managed]", "[managed, unnamed]", "[stub]", "[stub, unnamed]", "[native]", "[native, unnamed]", "[kernel]",       \
        "[kernel, unnamed]", "[marker]", "[marker, unnamed]"

/* Some samples of a profile. */
struct pprof_part {
    const struct profile_sample *samples;
    size_t sample_count;
    size_t max_depth; /* a deeper stack is counted for its frame at this depth */
    bool has_details; /* their labels, and their times if the profile has those */
};

/* Appends the message, not compressed. It has only the functions that those samples use. */
int pprof_encode(const struct profile *profile, const struct pprof_part *part, struct text *out);
/* Appends a compressed file with the whole of each profile. Several must be of different, known kinds of event. */
int pprof_pack(const struct profile *const *profiles, size_t count, struct text *out);

/* Decides whether samples with these labels are wanted. It may set the values that are not needed to NULL. It is asked
 * at least once for each set of labels in a file, but not for each sample. */
typedef bool pprof_filter_fn(void *context, struct label *labels, size_t count);

/* Both read a file of dnprof or of another tool, compressed or not, and check it before they add anything. They give
 * -EBADMSG for what is no whole pprof file, and a reason for every failure. */

/* Fills a zeroed bundle. A file of another tool gives one kind: that of its default sample type. */
int pprof_read(struct cursor file, struct bundle *bundle, struct text *why);
/* Adds the samples of the file's first kind to `profile`, which must have none of another kind. `filter` may be NULL.
 */
int pprof_merge(struct cursor file, pprof_filter_fn *filter, void *context, struct profile *profile, struct text *why);
