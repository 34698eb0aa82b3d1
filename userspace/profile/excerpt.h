/* Copies the samples of a stretch of time from one profile to another, with only the stacks that they need. */
#pragma once

#include "userspace/profile/profile.h"

#define EXCERPT_NEVER UINT64_MAX

/* A zeroed one takes all samples, without their times. Each function may be NULL. */
struct excerpt {
    /* From when on the samples with these labels are wanted, or EXCERPT_NEVER. */
    uint64_t (*find_start)(void *context, const struct label *labels, size_t count);
    /* Sets the values that are not needed to NULL. */
    void (*reduce)(void *context, struct label *labels, size_t count);
    void *context;
    uint64_t until; /* 0 for no limit */
    bool keeps_times;
    bool drops_raw_names; /* so that a method is one function, whatever its tier, and a library one, at any offset */
};

/* It goes by the moments of `source`, and uses none of its indexes. Gives whether any sample was added, or -ENOMEM. */
int excerpt_add(struct profile *profile, const struct profile *source, const struct excerpt *excerpt);
