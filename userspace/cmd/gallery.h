/* What is written of one or more profiles: an exhibit for each, and the views that it points into. */
#pragma once

#include "userspace/profile/exhibit.h"
#include "userspace/profile/view.h"

struct gallery_options {
    const struct view_options *view;
    const char *source; /* a file from which the same profile can be read again, or NULL */
    bool wants_both_stacks, wants_findings;
};

/* It must start zeroed, and not move. */
struct gallery {
    struct exhibit exhibits[EVENT_KIND_COUNT], other_stacks[EVENT_KIND_COUNT];
    struct profile shown[EVENT_KIND_COUNT], shown_otherwise[EVENT_KIND_COUNT];
    size_t count;
};

/* These two say what is wrong if they fail. */
int gallery_add(struct gallery *gallery, struct gallery_options options, const struct profile *profile);
int gallery_apply_view(const struct view_options *view, const struct profile *profile, struct profile *shown);
void gallery_done(struct gallery *gallery);
