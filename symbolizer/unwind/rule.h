/* How to get from a frame to its caller at one exact pc. Every kind of unwind table is reduced to this. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __TARGET_ARCH_arm64
#include "symbolizer/unwind/arm64.h"
#else
#include "symbolizer/unwind/x86_64.h"
#endif

enum unwind_kind {
    UNWIND_NO_TABLE, /* only the frame pointer is left to try */
    UNWIND_TABLE,    /* the fields of the rule hold */
    UNWIND_STUB,     /* the return address is at or near the stack pointer */
    UNWIND_SIGNAL,   /* the stack pointer is at the registers that a signal interrupted */
    UNWIND_ENTRY,    /* the thread starts here */
};

enum unwind_place_kind {
    PLACE_UNCHANGED,
    PLACE_MEMORY, /* at base + offset */
    PLACE_VALUE,  /* is base + offset */
    PLACE_LOST,   /* overwritten, and saved nowhere */
};

struct unwind_place {
    int32_t offset;
    uint8_t kind;
    uint8_t base;
};

struct unwind_rule {
    uint8_t kind;
    /* The frame address is `cfa`, whose base has `index` × `scale` added, plus `cfa_addend`. */
    uint8_t cfa_index, cfa_scale;
    bool is_cfa_a_bound; /* the caller's stack pointer is at or above it: an arm64 frame record can lie anywhere in its
                            frame */
    bool resumes_caller; /* the return address is an instruction that has faulted, and not one behind a call */
    int32_t cfa_addend;
    struct unwind_place cfa;
    /* No other register is ever the base of a frame that has called on. */
    struct unwind_place return_address, fp, base;
};

static inline struct unwind_place unwind_saved_at(uint8_t base, int32_t offset)
{
    return (struct unwind_place){.kind = PLACE_MEMORY, .base = base, .offset = offset};
}

/* Completes a rule whose return address lies at base + offset, with the caller's frame right above it. */
static inline void unwind_rule_return_from(struct unwind_rule *rule, uint8_t base, int32_t offset)
{
    rule->kind = UNWIND_TABLE;
    rule->return_address = unwind_saved_at(base, offset);
    rule->cfa = (struct unwind_place){.kind = PLACE_VALUE, .base = base, .offset = offset + 8};
}

/* The rule just after a call, and `pushes` words more. */
static inline struct unwind_rule unwind_rule_of_call(int32_t pushes)
{
    struct unwind_rule rule = {0};
    unwind_rule_return_from(&rule, REGISTER_SP, 8 * pushes);
    if (ARCHITECTURE_LINK_REGISTER) {
        rule.return_address = (struct unwind_place){.kind = PLACE_VALUE, .base = ARCHITECTURE_LINK_REGISTER};
        rule.cfa.offset = 0;
    }
    return rule;
}

static inline struct unwind_rule unwind_rule_of_frame_pointer(void)
{
    struct unwind_rule rule = {.fp = unwind_saved_at(REGISTER_FP, 0),
                               .is_cfa_a_bound = ARCHITECTURE_LINK_REGISTER != 0};
    unwind_rule_return_from(&rule, REGISTER_FP, 8);
    return rule;
}

/* Notes where a register is saved. `number` is the one in instructions, which Windows unwind data uses too. */
static inline void unwind_rule_note_save(struct unwind_rule *rule, unsigned number, struct unwind_place place)
{
    if (number == ENCODED_BASE)
        rule->base = place;
    else if (number == ENCODED_FP)
        rule->fp = place;
    else if (ARCHITECTURE_LINK_REGISTER != 0 && number == ARCHITECTURE_LINK_REGISTER)
        rule->return_address = place;
}
