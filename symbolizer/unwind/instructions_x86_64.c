#include "symbolizer/unwind/instructions.h"

#define ACCEPT(in, literal) cursor_accept(in, literal, sizeof(literal) - 1)

enum {
    OPCODE_POP = 0x58,
    OPCODE_CALL = 0xe8,
    OPCODE_JUMP = 0xe9,
    OPCODE_INDIRECT = 0xff,
    INDIRECT_CALL = 2,
    INDIRECT_JUMP = 4,
    MODRM_JUMP_RIP_RELATIVE = 0x25,
    REX_W = 0x48,
    MAX_FRAME_BYTES = 1 << 30,
};

static unsigned modrm_operation(uint8_t modrm)
{
    return modrm >> 3 & 7;
}

static bool modrm_is_register(uint8_t modrm)
{
    return modrm >> 6 == 3;
}

/* The length of a ModRM byte with its SIB byte and displacement. */
static size_t operand_length(struct cursor in)
{
    const uint8_t modrm = cursor_u8(&in);
    if (modrm_is_register(modrm))
        return 1;
    const unsigned mode = modrm >> 6;
    const bool has_sib = (modrm & 7) == 4;
    const unsigned base = (has_sib ? cursor_u8(&in) : modrm) & 7;
    const bool has_long_displacement = mode == 2 || (mode == 0 && base == 5);
    return 1 + has_sib + (has_long_displacement ? 4 : mode);
}

bool instructions_follow_call(const struct code_window *code)
{
    for (size_t length = 2; length <= 7 && length <= code->before.left; length++) {
        struct cursor in = cursor_at(code->before, code->before.left - length);
        const uint8_t opcode = cursor_u8(&in);
        if (opcode == OPCODE_CALL && length == 5)
            return true;
        if (opcode == OPCODE_INDIRECT && modrm_operation((uint8_t)cursor_field(in, 0, 1)) == INDIRECT_CALL &&
            operand_length(in) == length - 1)
            return true;
    }
    return false;
}

size_t instructions_division_size(struct cursor code)
{
    const size_t left = code.left;
    uint8_t first = cursor_u8(&code);
    if (first == 0xf2 || first == 0xf3 || first == 0x66)
        first = cursor_u8(&code);
    if (first >> 4 == 4) /* REX */
        first = cursor_u8(&code);
    const bool is_of_floats = first == 0x0f || first == 0xc5 || first == 0xc4;
    cursor_skip(&code, first == 0xc5 ? 1 : first == 0xc4 ? 2 : 0); /* the rest of VEX */
    const uint8_t opcode = is_of_floats ? cursor_u8(&code) : first;
    const uint8_t modrm = cursor_u8(&code);
    if (is_of_floats ? opcode != 0x5e : opcode != 0xf7 || (modrm >> 3 & 7) < 6) /* divsd; div, idiv */
        return 0;
    const unsigned mode = modrm >> 6;
    const unsigned base = mode != 3 && (modrm & 7) == 4 ? cursor_u8(&code) & 7 : modrm & 7;
    cursor_skip(&code, mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
    return code.failed ? 0 : left - code.left;
}

bool instructions_follow_clone(const struct code_window *code)
{
    struct cursor before = cursor_at(code->before, code->before.left - 2);
    struct cursor after = code->after;
    if (!ACCEPT(&before, "\x0f\x05")) /* syscall */
        return false;
    if (ACCEPT(&after, "\x85\xc0\x75")) /* musl: test eax, eax; jnz parent; xor ebp, ebp */
        return cursor_take(&after, 1) && ACCEPT(&after, "\x31\xed");
    /* glibc: test rax, rax; jl error; jz child; ret */
    return ACCEPT(&after, "\x48\x85\xc0\x7c") && cursor_take(&after, 1) && ACCEPT(&after, "\x74\x01\xc3");
}

bool instructions_return_from_signal(const struct code_window *code)
{
    static const char trampoline[] = "\x48\xc7\xc0\x0f\x00\x00\x00" /* mov rax, SYS_rt_sigreturn */
                                     "\x0f\x05";                    /* syscall */
    static const size_t boundaries[] = {0, 7, 9};
    for (size_t i = 0; i < sizeof(boundaries) / sizeof(boundaries[0]); i++) {
        const size_t done = boundaries[i];
        struct cursor before = cursor_at(code->before, code->before.left - done);
        struct cursor after = code->after;
        if ((done == 0 || cursor_accept(&before, trampoline, done)) &&
            cursor_accept(&after, trampoline + done, sizeof(trampoline) - 1 - done))
            return true;
    }
    return false;
}

/* An instruction that starts with `opcode` and has a one-byte or a four-byte immediate. */
static bool accept_immediate(struct cursor *in, const char *short_opcode, const char *long_opcode, int64_t *ret_value)
{
    if (cursor_accept(in, short_opcode, strlen(short_opcode)))
        *ret_value = (int64_t)(int8_t)cursor_u8(in);
    else if (cursor_accept(in, long_opcode, strlen(long_opcode)))
        *ret_value = (int32_t)cursor_u32(in);
    else
        return false;
    return true;
}

static bool accept_pop(struct cursor *in, unsigned *ret_number)
{
    struct cursor next = *in;
    const unsigned high = ACCEPT(&next, "\x41") ? 8 : 0;
    const uint8_t opcode = cursor_u8(&next);
    if ((opcode & ~7) != OPCODE_POP)
        return false;
    *ret_number = high + (opcode & 7);
    *in = next;
    return true;
}

/* Whether the instruction at `in`, whose address is `pc`, leaves the function. `is_unwound` says that an epilogue has
 * been seen before it. */
static bool leaves_function(struct cursor in, uint64_t pc, uint64_t begin, uint64_t end, bool is_unwound)
{
    if (ACCEPT(&in, "\xc3") || ACCEPT(&in, "\xf3\xc3"))
        return true;

    const size_t left = in.left;
    int64_t distance;
    if (accept_immediate(&in, "\xeb", "\xe9", &distance)) {
        const uint64_t destination = pc + (left - in.left) + (uint64_t)distance;
        return !in.failed && (destination <= begin || destination >= end);
    }

    /* A switch makes an indirect jump too. The JIT marks the tail calls among those jumps with REX.W. */
    const uint8_t first = cursor_u8(&in);
    const uint8_t opcode = (first & 0xf0) == 0x40 ? cursor_u8(&in) : first;
    const uint8_t modrm = cursor_u8(&in);
    const bool is_through_pointer = modrm == MODRM_JUMP_RIP_RELATIVE;
    return opcode == OPCODE_INDIRECT && modrm_operation(modrm) == INDIRECT_JUMP &&
           (is_unwound || is_through_pointer || (first & 0xf8) == REX_W);
}

bool instructions_epilogue_rule(const struct code_window *code, uint64_t begin, uint64_t end,
                                struct unwind_rule *ret_rule)
{
    struct cursor in = code->after;
    struct unwind_rule rule = {0};
    uint8_t base = REGISTER_SP;
    int64_t offset = 0;

    if (accept_immediate(&in, "\x48\x8d\x65", "\x48\x8d\xa5", &offset) || /* lea rsp, [rbp + n] */
        ACCEPT(&in, "\x48\x8b\xe5"))                                      /* mov rsp, rbp */
        base = REGISTER_FP;
    for (;;) {
        int64_t bytes;
        unsigned number;
        if (offset <= -MAX_FRAME_BYTES || offset >= MAX_FRAME_BYTES)
            return false;
        if (accept_immediate(&in, "\x48\x83\xc4", "\x48\x81\xc4", &bytes)) { /* add rsp, n */
            offset += bytes;
        } else if (accept_pop(&in, &number)) {
            unwind_rule_note_save(&rule, number, unwind_saved_at(base, (int32_t)offset));
            offset += 8;
        } else {
            break;
        }
    }

    const size_t passed = code->after.left - in.left;
    if (!leaves_function(in, code->pc + passed, begin, end, passed > 0))
        return false;
    unwind_rule_return_from(&rule, base, (int32_t)offset);
    *ret_rule = rule;
    return true;
}

bool instructions_prologue_rule(struct cursor prologue, uint64_t executed, struct unwind_rule *ret_rule)
{
    struct cursor in = prologue;
    struct unwind_rule rule = {0};
    int64_t frame_bytes = 0;

    if (executed == 0) {
        unwind_rule_return_from(&rule, REGISTER_SP, 0);
    } else if (ACCEPT(&in, "\x55\x48\x8b\xec")) { /* push rbp; mov rbp, rsp */
        const uint8_t base = executed < 4 ? REGISTER_SP : REGISTER_FP;
        rule.fp = unwind_saved_at(base, 0);
        unwind_rule_return_from(&rule, base, 8);
    } else if (accept_immediate(&in, "\x48\x83\xec", "\x48\x81\xec", &frame_bytes) && /* sub rsp, n */
               frame_bytes > 0 && frame_bytes < MAX_FRAME_BYTES) {
        /* Saves follow in the order of the registers' numbers, so only rbx's can come before rbp's. */
        for (uint8_t number = 3; number <= 5; number += 2) {
            const uint8_t at_sp[] = {REX_W, 0x89, (uint8_t)(0x04 | number << 3), 0x24};
            const uint8_t above_sp[] = {REX_W, 0x89, (uint8_t)(0x44 | number << 3), 0x24};
            int32_t offset = 0;
            if (cursor_accept(&in, above_sp, sizeof(above_sp)))
                offset = cursor_u8(&in);
            else if (!cursor_accept(&in, at_sp, sizeof(at_sp)))
                continue;
            if (prologue.left - in.left <= executed)
                unwind_rule_note_save(&rule, number, unwind_saved_at(REGISTER_SP, offset));
        }
        unwind_rule_return_from(&rule, REGISTER_SP, (int32_t)frame_bytes);
    } else {
        return false;
    }
    *ret_rule = rule;
    return true;
}

/* Of an instruction that is one byte and a distance. */
static uint64_t relative_target(struct cursor code, uint8_t opcode, uint64_t address)
{
    const bool is_wanted = cursor_u8(&code) == opcode;
    const int32_t distance = (int32_t)cursor_u32(&code);
    return is_wanted && !code.failed ? address + 5 + (uint64_t)(int64_t)distance : 0;
}

uint64_t instructions_call_target(struct cursor code, uint64_t address)
{
    return relative_target(code, OPCODE_CALL, address);
}

uint64_t instructions_unboxing_target(struct cursor code, uint64_t address)
{
    return ACCEPT(&code, "\x48\x83\xc7\x08") ? relative_target(code, OPCODE_JUMP, address + 4) : 0; /* add rdi, 8 */
}

/* A table of jumps is not in the code, but what it leads to mostly stands behind one of these. */
static bool follows_dead_end(struct cursor code, size_t offset)
{
    const uint64_t last = cursor_field(code, offset - 1, 1);
    const uint64_t second_last = cursor_field(code, offset - 2, 1);
    return second_last == 0xeb || cursor_field(code, offset - 5, 1) == OPCODE_JUMP ||
           (second_last == OPCODE_INDIRECT && last >> 3 == 0x1c) || /* jmp register */
           (last == 0xc3 && (second_last >> 3 == OPCODE_POP >> 3 || cursor_field(code, offset - 5, 3) == 0xc48348)) ||
           (last == 0xcc &&
            (cursor_field(code, offset - 6, 1) == OPCODE_CALL || cursor_field(code, offset - 7, 2) == 0x15ff));
}

/* Where instructions start is not known, so every byte is tried as that of a jump. */
bool instructions_may_jump_to(struct cursor code, size_t offset)
{
    for (size_t at = 0; at < code.left; at++) {
        const uint64_t opcode = cursor_field(code, at, 1);
        const bool is_short = opcode >> 4 == 7 || opcode == 0xeb;
        const bool is_near = opcode == OPCODE_JUMP || (opcode >> 4 == 8 && cursor_field(code, at - 1, 1) == 0x0f);
        if ((is_short && at + 2 + (size_t)(int8_t)cursor_field(code, at + 1, 1) == offset) ||
            (is_near && at + 5 + (size_t)(int32_t)cursor_field(code, at + 1, 4) == offset))
            return true;
    }
    return follows_dead_end(code, offset);
}
