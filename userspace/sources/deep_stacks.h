/* Completes the stacks of allocations that the runtime cuts at its limit of frames. A breakpoint copies the thread's
 * stack at the moment at which a frame is dropped. There is one, so it serves one process at a time: the first, unless
 * only another has such stacks. */
#pragma once

#include "userspace/sources/hit_pairs.h"
#include "userspace/sources/slowdown.h"

/* When the breakpoint was last set, and for whom. Events come late, the last ones after it has been taken off. */
struct deep_cover {
    pid_t pid;
    uint64_t since, until;
};

/* Both start zeroed. */
struct deep_stacks {
    struct deep_cover cover;
    pid_t pid; /* that has the breakpoint, or 0 */
    bool has_served, has_started, has_given_up;
    struct slowdown slowdown;
};

struct deep_process {
    struct hit_pairs pairs;
    struct hash_map roots; /* the outermost addresses of whole stacks */
    uint64_t cut_count, address;
    bool has_searched;
};

/* For a process that is sampled. Call it before its events are asked for, and then often. */
void deep_stacks_watch(struct deep_stacks *deep, const struct source_process *process, struct deep_process *state);
/* Stops before the hits slow a process down. Call it often. */
void deep_stacks_guard(struct deep_stacks *deep, const struct source_run *run);
/* It is emitted now, or by hit_pairs_emit(). */
void deep_stacks_take_event(struct deep_stacks *deep, const struct source_process *process, struct deep_process *state,
                            const struct sample *sample);
void deep_stacks_describe(const struct deep_stacks *deep, const struct source_process *process,
                          const struct deep_process *state, struct text *lines);
void deep_process_done(struct deep_process *state);
