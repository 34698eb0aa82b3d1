/* A look at what is pending in a process: each chain of suspended methods, from the one that awaits something other
 * than a method to the request. It goes through the heap of the running process for boxes, so nothing is paused or
 * collected, and a collection meanwhile may make it miss a chain or meet one twice. A zeroed look has not begun. */
#pragma once

#include "base/clock.h"
#include "userspace/awaits/await_model.h"
#include "userspace/awaits/awaited.h"

#define PENDING_MAX_CHAINS 1000000
#define PENDING_MAX_SHAPE_BYTES (32 * MIB)
#define PENDING_PAUSE MILLISECONDS(1)
#define PENDING_MAX_PAUSES 1000 /* in one look */

struct pending_chain;

struct pending_look {
    ARRAY(struct memory_range) left;
    ARRAY(struct pending_chain) chains;
    struct hash_map reached; /* the boxes that a chain has led to, which so are not its innermost */
    struct hash_map shapes;  /* by a hash of their links, endpoint and leaf */
    struct arena storage;
    struct awaited_cache awaited;
    uint64_t time;
    uint64_t read_bytes, swapped_bytes, pause_count;
    bool is_under_way, has_overflowed;
    bool is_held_up;    /* the collector is moving objects: go on after PENDING_PAUSE */
    bool was_disturbed; /* it has run out of pauses, and has left out chains instead */
};

/* Gets a sample of the form SAMPLE_PENDING, with a count of 1, and no kind. */
typedef void pending_handler_fn(void *context, const struct sample *sample);

/* Goes on with the look that is under way, or forgets the last one and begins another. Gives 1 if it has stopped at the
 * deadline or is held up, else 0 or a negative errno: -ENOTSUP if await_model_obstacle() has a reason, -EAGAIN if the
 * runtime has not started yet. */
int pending_look_run(struct pending_look *look, struct await_model *awaits, uint64_t deadline);
/* For one answer rather than an average: it looks up to three times, until the number of chains is borne out. Learn the
 * types first. -ETIMEDOUT if not even one look fits before the deadline. */
int pending_look_steadily(struct pending_look *look, struct await_model *awaits, uint64_t deadline);
/* For a look that has ended. The model that it was made with must still exist. */
void pending_look_visit(const struct pending_look *look, pending_handler_fn *handle, void *context);
void pending_look_done(struct pending_look *look);
