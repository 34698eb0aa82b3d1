#include "symbolizer/unwind/instructions.h"

enum {
    REGISTER_MASK = 31
};

static bool is_call(uint32_t word)
{
    return (word & 0xfc000000) == 0x94000000 || (word & 0xfefff000) == 0xd63f0000; /* bl; blr, signed or not */
}

/* ldp, stp, ldr or str, based on sp. */
static bool is_stack_transfer(uint32_t word)
{
    return ((word & 0x3a000000) == 0x28000000 || (word & 0x3a000000) == 0x38000000) &&
           (word >> 5 & REGISTER_MASK) == REGISTER_SP;
}

static bool is_load(uint32_t word)
{
    return word & 1U << 22;
}

static bool adjusts_sp(uint32_t word)
{
    return (word & 0xbf8003ff) == 0x910003ff; /* add or sub sp, sp, #n */
}

static bool sets_frame_pointer(uint32_t word)
{
    return (word & 0xff8003ff) == 0x910003fd; /* add x29, sp, #n */
}

static bool is_hint(uint32_t word)
{
    return (word & 0xfffff01f) == 0xd503201f; /* nop, bti, and the signing of return addresses */
}

static bool is_return(uint32_t word)
{
    return (word & 0xfffff000) == 0xd65f0000;
}

bool instructions_follow_call(const struct code_window *code)
{
    return code->before.left >= 4 && is_call((uint32_t)cursor_field(code->before, code->before.left - 4, 4));
}

bool instructions_follow_clone(const struct code_window *code)
{
    (void)code;
    return false;
}

bool instructions_return_from_signal(const struct code_window *code)
{
    return cursor_field(code->after, 0, 8) == 0xd4000001d2801168; /* mov x8, #139; svc #0 */
}

/* The frame record is not there yet if only a prologue's steps come before the frame pointer is set, and no longer if
 * only an epilogue's come before the return. The return address is in the link register then. */
bool instructions_epilogue_rule(const struct code_window *code, uint64_t begin, uint64_t end,
                                struct unwind_rule *ret_rule)
{
    (void)begin;
    (void)end;
    for (struct cursor in = code->after; in.left >= 4;) {
        const uint32_t word = cursor_u32(&in);
        if (sets_frame_pointer(word) || is_return(word)) {
            *ret_rule = unwind_rule_of_call(0);
            ret_rule->is_cfa_a_bound = true;
            return true;
        }
        const bool pops_record = is_load(word) && (word & REGISTER_MASK) == REGISTER_FP;
        if (!adjusts_sp(word) && !is_hint(word) && (!is_stack_transfer(word) || pops_record))
            break;
    }
    return false;
}

bool instructions_prologue_rule(struct cursor prologue, uint64_t executed, struct unwind_rule *ret_rule)
{
    (void)prologue;
    (void)executed;
    (void)ret_rule;
    return false;
}
