/* The pprof format. A function has the display name as its name, the raw name as its system name, and as its file name
 * the source file if it has a line, else the assembly or library. Its kind is the file name of its location's mapping.
 */
#pragma once

#include "base/cursor.h"
#include "userspace/profile/profile.h"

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
    bool has_labels;
};

/* Appends the message, not compressed. It has only the functions that those samples use. */
int pprof_encode(const struct profile *profile, const struct pprof_part *part, struct text *out);
/* The whole profile, compressed. */
int pprof_pack(const struct profile *profile, struct text *out);

/* Decides whether samples with these labels are wanted, and may set those that are not needed to NULL. */
typedef bool pprof_filter_fn(void *context, const char *labels[LABEL_COUNT]);

/* Adds the samples of a profile, compressed or not, of dnprof or another tool. Of several sample types it takes the
 * default one. -EBADMSG if it is damaged, -EFBIG past the limits, -EDOM if it has negative values, -EILSEQ if its
 * `drop_frames` cannot be used, -EXDEV if `profile` has samples of another event; nothing has been added then. `filter`
 * may be NULL. */
int pprof_merge(struct cursor file, pprof_filter_fn *filter, void *context, struct profile *profile);
