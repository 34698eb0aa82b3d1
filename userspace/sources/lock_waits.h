/* Tells from the copy of a blocked thread's stack whether it waits for `lock`, a Monitor or a Lock, and for which.
 *
 * A Lock shows by its managed frames. The runtime's own frames have no names, and a wait for a monitor looks like one
 * for a collection. So the first time that a chain of them is seen, the thread's state is read, and if the thread has
 * not run meanwhile, that tells what this chain means from then on. */
#pragma once

#include "symbolizer/heap/lock_notes.h"
#include "userspace/process/live_heap.h"
#include "userspace/stacks/kept_stacks.h"

/* Of one process. Set the first three, and leave the rest zero. */
struct lock_waits {
    const struct live_process *process;
    const struct process_model *model;
    struct kept_stacks *kept;
    struct lock_fields fields;
    uint64_t next_try_for_fields;
    uint64_t moving_count; /* for live_heap_is_moving() */
    struct hash_map meaning_by_chain;
};

struct lock_wait {
    bool is_for_lock;
    struct lock_note note;
    uint64_t address; /* where the lock was last found, or 0 */
    /* If not 0, all this holds only if the thread is found not to have run: call lock_waits_confirm() then. */
    uint64_t new_chain;
    uint64_t meaning;
};

/* `stack` is what the sample unwinds to. */
struct lock_wait lock_waits_find(struct lock_waits *waits, const struct sample *sample, const struct stack *stack);
void lock_waits_confirm(struct lock_waits *waits, struct lock_wait *wait);
/* Brings `wait->address` up to date. Gives false instead if the collector may be moving the lock. */
bool lock_waits_locate(struct lock_waits *waits, struct lock_wait *wait);
/* Whether waits for a monitor can be told at all. */
bool lock_waits_sees_monitors(const struct lock_waits *waits);
void lock_waits_done(struct lock_waits *waits);
