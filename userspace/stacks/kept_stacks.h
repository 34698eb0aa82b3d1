/* Stacks that are unwound once and used many times. A sample of a wait for a lock names two of them, the waiter's and
 * the holder's, so a thread that does not run costs neither a copy nor room in a capture. Zeroed, it has none. */
#pragma once

#include "userspace/stacks/unwinder.h"

#define KEPT_STACKS_MAX 100000

struct kept_stack {
    struct stack stack;
    uint64_t time; /* of its sample */
    struct text thread_name, endpoint, trace, span;
};

struct kept_stacks {
    struct hash_map by_key;
    struct hash_map lock_entry_by_frames; /* for lock_entry.h */
    struct stack joined;
    struct frame held_by, unknown, cuts[CUT_COUNT];
};

/* Comes between the unwinder and the aggregator, for every sample: takes what the first gave, and gives what the second
 * is to count. */
const struct stack *kept_stacks_take(struct kept_stacks *kept, const struct process_model *model,
                                     const struct sample *sample, const struct stack *unwound);
/* NULL unless that number has the sample of that time. */
const struct kept_stack *kept_stacks_find(const struct kept_stacks *kept, const struct process_model *model,
                                          uint32_t number, uint64_t time);
/* Call it before any process's frames are freed. More can be kept afterwards. */
void kept_stacks_done(struct kept_stacks *kept);
