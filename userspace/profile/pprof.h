/* The pprof format. A function has the display name as its name, the raw name as its system name, and the assembly or
 * file as its file name. Its kind is the file name of its location's mapping. */
#pragma once

#include <stdio.h>

#include "base/cursor.h"
#include "userspace/profile/profile.h"

#define PPROF_MAX_BYTES (256 * MIB)
#define PPROF_MAX_DEPTH 65536U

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
/* Both give the whole profile, compressed. The caller checks a stream for errors. */
int pprof_pack(const struct profile *profile, struct text *out);
int pprof_write(const struct profile *profile, FILE *out);

/* Decides whether samples with these labels are wanted, and may set those that are not needed to NULL. */
typedef bool pprof_filter_fn(void *context, const char *labels[LABEL_COUNT]);

/* Adds the samples of a compressed CPU profile that dnprof wrote. -EBADMSG if it is damaged, -EFBIG past the limits;
 * nothing has been added then. `filter` may be NULL. */
int pprof_merge(struct cursor file, pprof_filter_fn *filter, void *context, struct profile *profile);
