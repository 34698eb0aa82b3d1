#include "symbolizer/unwind/instructions.h"

#define SYSTEM_CALL 0xd4000001U          /* svc #0 */
#define PREPARE_SIGRETURN 0xd2801168U    /* mov x8, #139 */
#define RETURN 0xd65f03c0U               /* ret */
#define JUMP_OF_PLT 0xd61f0220U          /* br x17 */
#define STEP_OVER_BOX_HEADER 0x91002000U /* add x0, x0, #8 */

enum {
    OPCODE_JUMP = 0x05,
    OPCODE_CALL = 0x25,
};

/* The instruction that many from the pc. Beyond the window it is 0, which is none. */
static uint32_t word_at(const struct code_window *code, int index)
{
    const uint64_t offset = (uint64_t)((int64_t)index * INSTRUCTION_BYTES);
    return (uint32_t)(index < 0 ? cursor_field(code->before, code->before.left + offset, INSTRUCTION_BYTES)
                                : cursor_field(code->after, offset, INSTRUCTION_BYTES));
}

/* Of a `b` or a `bl` at `address`; 0 for an instruction with another opcode. */
static uint64_t relative_target(uint32_t word, uint32_t opcode, uint64_t address)
{
    return word >> 26 == opcode ? address + (uint64_t)((int64_t)signed_field(word, 0, 26) * INSTRUCTION_BYTES) : 0;
}

bool instructions_follow_call(const struct code_window *code)
{
    const uint32_t word = word_at(code, -1);
    return word >> 26 == OPCODE_CALL || (word & 0xfefff000) == 0xd63f0000; /* blr, signed or not */
}

size_t instructions_division_size(struct cursor code)
{
    const uint32_t word = cursor_u32(&code);
    const bool divides = (word & 0x7fe0f800) == 0x1ac00800 || (word & 0xff20fc00) == 0x1e201800; /* udiv, sdiv; fdiv */
    return divides ? INSTRUCTION_BYTES : 0;
}

bool instructions_follow_clone(const struct code_window *code)
{
    const uint32_t call_number = word_at(code, -2);
    if (word_at(code, -1) != SYSTEM_CALL || (call_number != 0xd2801b88 && call_number != 0xd2803668))
        return false; /* not mov x8, #220 or #435 */
    /* fork() makes the same call, and goes on otherwise. musl: cbz x0, child; ret */
    if (word_at(code, 0) == 0xb4000040)
        return word_at(code, 1) == RETURN;
    /* glibc: cmp x0, #0; b.eq child; b.lt error; ret */
    return word_at(code, 0) == 0xf100001f && (word_at(code, 1) & 0xff00001f) == 0x54000000 &&
           word_at(code, 3) == RETURN;
}

bool instructions_return_from_signal(const struct code_window *code)
{
    for (int done = 0; done <= 2; done++)
        if (word_at(code, -done) == PREPARE_SIGRETURN && word_at(code, 1 - done) == SYSTEM_CALL)
            return true;
    return false;
}

/* nop, bti, or the check of a signed address. */
static bool is_hint(uint32_t word)
{
    return (word & 0xfffff01f) == 0xd503201f;
}

/* adrp x16, page; ldr x17, [x16, #n]; add x16, x16, #n */
static bool is_step_of_plt(uint32_t word)
{
    return (word & 0x9f00001f) == 0x90000010 || (word & 0xffc003ff) == 0xf9400211 || (word & 0xffc003ff) == 0x91000210;
}

/* In the next two functions `rule->cfa` is the stack pointer so far. This one is for ldp or ldr from the stack. */
static bool follow_load(uint32_t word, struct unwind_rule *rule)
{
    const bool is_vector = bit_field(word, 26, 1);
    const bool is_pair = (word & 0x3a400000) == 0x28400000;
    int32_t offset = 0;
    int32_t released = 0;
    if (is_pair && (is_vector || word >> 30 == 2) && (bit_field(word, 23, 2) == 1 || bit_field(word, 23, 2) == 2))
        *(bit_field(word, 23, 2) == 1 ? &released : &offset) =
            signed_field(word, 15, 7) * (is_vector ? 4 << (word >> 30) : 8);
    else if ((word & 0xfbc00000) == 0xf9400000)
        offset = 8 * (int32_t)bit_field(word, 10, 12);
    else if ((word & 0xfbe00c00) == 0xf8400400)
        released = signed_field(word, 12, 9);
    else
        return false;
    if (bit_field(word, 5, 5) != REGISTER_SP)
        return false;
    for (unsigned i = 0; !is_vector && i <= is_pair; i++)
        unwind_rule_note_save(rule, bit_field(word, 10 * i, 5),
                              unwind_saved_at(rule->cfa.base, rule->cfa.offset + offset + 8 * (int32_t)i));
    rule->cfa.offset += released;
    return true;
}

/* For add sp, sp, #n, and for add or sub sp, x29, #n. */
static bool follow_release(uint32_t word, struct unwind_rule *rule)
{
    if ((word & 0xbf80001f) != 0x9100001f)
        return false;
    const bool subtracts = bit_field(word, 30, 1);
    const int32_t amount = (int32_t)(bit_field(word, 10, 12) << 12 * bit_field(word, 22, 1));
    if (bit_field(word, 5, 5) == REGISTER_FP && rule->fp.kind == PLACE_UNCHANGED)
        rule->cfa = (struct unwind_place){subtracts ? -amount : amount, PLACE_VALUE, REGISTER_FP};
    else if (bit_field(word, 5, 5) == REGISTER_SP && !subtracts)
        rule->cfa.offset += amount;
    else
        return false;
    return true;
}

static bool raises_sp(uint32_t word)
{
    struct unwind_rule rule = unwind_rule_of_call(0);
    return (follow_load(word, &rule) || follow_release(word, &rule)) && rule.cfa.base == REGISTER_SP &&
           rule.cfa.offset > 0;
}

static bool leaves_function(const struct code_window *code, int index, uint64_t begin, uint64_t end)
{
    const uint32_t word = word_at(code, index);
    if (word == RETURN || (word & 0xfffffbff) == 0xd65f0bff) /* or retaa, retab */
        return true;

    /* A switch jumps too, and so does the way to a cold part, but not right after the frame has been taken down. */
    const uint32_t previous = word_at(code, index - (is_hint(word_at(code, index - 1)) ? 2 : 1));
    const uint64_t target = relative_target(word, OPCODE_JUMP, code->pc + (uint64_t)index * INSTRUCTION_BYTES);
    const bool may_leave = target ? target <= begin || target >= end : (word & 0xfffffc1f) == 0xd61f0000; /* br */
    return (may_leave && raises_sp(previous)) || (word == JUMP_OF_PLT && is_step_of_plt(previous));
}

bool instructions_epilogue_rule(const struct code_window *code, uint64_t begin, uint64_t end,
                                struct unwind_rule *ret_rule)
{
    struct unwind_rule rule = unwind_rule_of_call(0);
    for (int index = 0; index < CODE_BYTES_AFTER / INSTRUCTION_BYTES; index++) {
        if (leaves_function(code, index, begin, end)) {
            *ret_rule = rule;
            return true;
        }
        const uint32_t word = word_at(code, index);
        if (!is_hint(word) && !is_step_of_plt(word) && !follow_load(word, &rule) && !follow_release(word, &rule))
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

uint64_t instructions_call_target(struct cursor code, uint64_t address)
{
    return address % INSTRUCTION_BYTES == 0 ? relative_target(cursor_u32(&code), OPCODE_CALL, address) : 0;
}

uint64_t instructions_unboxing_target(struct cursor code, uint64_t address)
{
    if (cursor_u32(&code) != STEP_OVER_BOX_HEADER)
        return 0;
    return relative_target(cursor_u32(&code), OPCODE_JUMP, address + INSTRUCTION_BYTES);
}

/* In instructions. 0 for one that is no direct branch. */
static int32_t branch_distance(uint32_t word)
{
    if (word >> 26 == OPCODE_JUMP)
        return signed_field(word, 0, 26);
    if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz, cbnz */
        return signed_field(word, 5, 19);
    return (word & 0x7e000000) == 0x36000000 ? signed_field(word, 5, 14) : 0; /* tbz, tbnz */
}

bool instructions_may_jump_to(struct cursor code, size_t offset)
{
    for (size_t at = 0; at < code.left; at += INSTRUCTION_BYTES) {
        const int64_t distance = branch_distance((uint32_t)cursor_field(code, at, INSTRUCTION_BYTES));
        if (distance != 0 && at + (size_t)(distance * INSTRUCTION_BYTES) == offset)
            return true;
    }
    /* A table of jumps is not in the code, but what it leads to mostly stands behind a b, br, ret or brk. */
    const uint32_t last = (uint32_t)cursor_field(code, offset - INSTRUCTION_BYTES, INSTRUCTION_BYTES);
    return last >> 26 == OPCODE_JUMP || (last & 0xffbffc1f) == 0xd61f0000 || last >> 21 == 0x6a1;
}
