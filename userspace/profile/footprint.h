/* What a process had in RAM when its heap was looked at. Beside the live objects, it shows a leak that is not theirs. A
 * profile keeps it as a comment. */
#pragma once

#include "userspace/profile/profile.h"

enum footprint_part {
    FOOTPRINT_HEAP,    /* the collector's, with garbage and free room */
    FOOTPRINT_NATIVE,  /* all other private memory */
    FOOTPRINT_PRIVATE, /* both, where they cannot be told apart */
    FOOTPRINT_FILES,   /* with generated code and shared memory */
    FOOTPRINT_PART_COUNT,
};

/* A zeroed one is unknown. */
struct footprint {
    uint64_t bytes[FOOTPRINT_PART_COUNT];
};

int footprint_add_comment(const struct footprint *footprint, struct profile *profile);
/* Unknown unless the profile is one snapshot. */
struct footprint footprint_of_profile(const struct profile *profile);
/* Appends the total and its parts, with their changes if `before` is given and known; or nothing. */
void footprint_describe(const struct footprint *footprint, const struct footprint *before, struct text *out);
