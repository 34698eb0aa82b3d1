/* What the unwinder needs to know of arm64. */
#pragma once

#include <stdint.h>

/* Numbered as in DWARF. */
enum unwind_register {
    REGISTER_RESULT = 0,
    REGISTER_BASE = 19,
    REGISTER_FP = 29,
    REGISTER_SP = 31,
    REGISTER_PC = 32,
    REGISTER_COUNT,
    /* Not a register: the canonical frame address, which is the caller's stack pointer. */
    REGISTER_CFA = REGISTER_COUNT,
};

enum {
    ARCHITECTURE_ELF_MACHINE = 183,
    ARCHITECTURE_LINK_REGISTER = 30,
    INSTRUCTION_BYTES = 4,
    RUNTIME_FUNCTION_BYTES = 8,
    /* The header, a word for each of 256 epilogues, and 255 words of codes. */
    UNWIND_INFO_MAX_BYTES = 8 + 4 * 256 + 4 * 255,
    STUB_MAX_PUSHES = 0,
    /* As instructions and Windows unwind data number them. */
    ENCODED_BASE = REGISTER_BASE,
    ENCODED_FP = REGISTER_FP,
};

/* Instructions and unwind data are made of words with such fields. */
static inline uint32_t bit_field(uint32_t word, unsigned lowest, unsigned count)
{
    return word >> lowest & ((1U << count) - 1);
}

static inline int32_t signed_field(uint32_t word, unsigned lowest, unsigned count)
{
    const uint32_t sign = 1U << (count - 1);
    return (int32_t)(bit_field(word, lowest, count) ^ sign) - (int32_t)sign;
}

/* Pointer authentication signs a return address in the bits above the kernel's address size, which is 36 to 52. No
 * code of a process has a bit above those of its highest address, so all of those can go, whatever the size is. */
static inline uint64_t architecture_strip_signature(uint64_t address, uint64_t highest_code_address)
{
    return address & UINT64_MAX >> __builtin_clzll(highest_code_address | 1);
}

/* Where a register lies above the stack pointer, when a signal handler has returned to its trampoline: behind the
 * siginfo, the start of the ucontext, and the address of a fault. */
static inline uint64_t architecture_signal_offset(unsigned number)
{
    return 128 + 176 + 8 + 8 * (uint64_t)number;
}
