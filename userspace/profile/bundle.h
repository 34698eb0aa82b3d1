/* The profiles of one run, one for each kind of event. A zeroed bundle is empty. */
#pragma once

#include "userspace/profile/profile.h"

struct bundle {
    unsigned kinds; /* those that it has a profile of, which may have no samples */
    struct profile profiles[EVENT_KIND_COUNT];
};

/* The profile of the first kind. The bundle must have one. */
static inline struct profile *bundle_first(struct bundle *bundle)
{
    return &bundle->profiles[__builtin_ctz(bundle->kinds)];
}

static inline bool bundle_has_several(const struct bundle *bundle)
{
    return __builtin_popcount(bundle->kinds) > 1;
}

static inline void bundle_done(struct bundle *bundle)
{
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++)
        profile_done(&bundle->profiles[kind]);
    bundle->kinds = 0;
}
