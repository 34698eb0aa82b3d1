/* What one instruction does to the stack, and where it leads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum effect_flow {
    FLOW_NEXT,
    FLOW_PADDING, /* does nothing, and goes on */
    FLOW_CALL,
    FLOW_BRANCH, /* to the target, or on */
    FLOW_JUMP,
    FLOW_COMPUTED_JUMP, /* of a switch, or a tail call */
    FLOW_LEAVE,         /* a return, or a jump through a fixed pointer */
    FLOW_TRAP,
};

enum effect_on_sp {
    SP_KEPT,
    SP_MOVED,   /* by `amount` */
    SP_FROM_FP, /* becomes the frame pointer plus `amount` */
    SP_UNKNOWN,
};

/* The registers that a rule restores. */
enum kept_register {
    KEPT_FP,
    KEPT_BASE,
    KEPT_LINK,
    KEPT_COUNT,
};

struct effect {
    uint64_t target; /* of a call or a jump, or an address that it computes; else 0 */
    int32_t amount;
    int16_t saved_at[KEPT_COUNT]; /* above the new stack pointer, for the registers in `saves` */
    uint8_t length;
    uint8_t flow, on_sp;
    uint8_t saves, overwrites; /* a bit for each kept register */
    bool sets_fp;              /* to the stack pointer plus `amount` */
    bool clears_fp;
    bool is_return;
};
