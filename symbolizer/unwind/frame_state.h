/* What a function has done to its frame when it comes to some instruction. Distances count down from the stack pointer
 * at the function's entry. */
#pragma once

#include "symbolizer/unwind/effect.h"
#include "symbolizer/unwind/rule.h"

#define FRAME_STATE_UNKNOWN INT32_MIN

struct frame_state {
    int32_t depth;    /* of the stack pointer, or FRAME_STATE_UNKNOWN */
    int32_t fp_depth; /* of the frame pointer, or FRAME_STATE_UNKNOWN if it holds something else */
    int32_t
        saved[KEPT_COUNT]; /* of the caller's value: 0 if it is still in the register, FRAME_STATE_UNKNOWN if lost */
    bool is_outermost;     /* the function has no caller */
};

static inline struct frame_state frame_state_at_entry(void)
{
    return (struct frame_state){.fp_depth = FRAME_STATE_UNKNOWN};
}

void frame_state_apply(struct frame_state *state, const struct effect *effect);
/* Whether both can be true of one instruction, on different paths to it. */
bool frame_state_agrees(const struct frame_state *left, const struct frame_state *right);
/* Keeps what holds on both paths, and gives whether `state` has changed. */
bool frame_state_join(struct frame_state *state, const struct frame_state *other);
bool frame_state_equals(const struct frame_state *left, const struct frame_state *right);
/* False if the return address cannot be found. */
bool frame_state_rule(const struct frame_state *state, struct unwind_rule *ret_rule);
