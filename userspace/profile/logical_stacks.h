/* Derives logical stacks, in which awaiting callers stand in place of the thread pool, from those of a profile. The aim
 * is that a method has the same callers before its first `await` and after it. Frames are only ever left out. */
#pragma once

#include "userspace/profile/profile.h"

struct logical_stacks {
    struct stack_tree tree; /* of the profile's functions; it has nodes that no stack ends in or passes through */
    uint32_t *by_stack;     /* the node here for each node of the profile */
};

/* If not, its logical stacks are its physical ones. */
bool logical_stacks_differ(const struct profile *profile);
/* Fills a zeroed `stacks`, which must be released after a failure too. `peer` is NULL, or a profile that this one is
 * compared with: what either shows of who awaits whom then holds for both. */
int logical_stacks_init(struct logical_stacks *stacks, const struct profile *profile, const struct profile *peer);
void logical_stacks_done(struct logical_stacks *stacks);
