/* What the unwinder needs to know of x86-64. */
#pragma once

#include <stdint.h>

/* Numbered as in DWARF. */
enum unwind_register {
    REGISTER_RESULT = 0, /* rax */
    REGISTER_BASE = 3,   /* rbx */
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_PC = 16,
    REGISTER_COUNT,
    /* Not a register: the canonical frame address, which is the caller's stack pointer. */
    REGISTER_CFA = REGISTER_COUNT,
};

enum {
    ARCHITECTURE_ELF_MACHINE = 62,
    ARCHITECTURE_LINK_REGISTER = 0, /* none: a call pushes its return address */
    RUNTIME_FUNCTION_BYTES = 12,
    /* The header, 255 slots and their padding, and a chained RUNTIME_FUNCTION. */
    UNWIND_INFO_MAX_BYTES = 4 + 2 * 256 + RUNTIME_FUNCTION_BYTES,
    /* Dispatch stubs and import thunks push up to two words before they jump on. */
    STUB_MAX_PUSHES = 3,
    /* As instructions and Windows unwind data number them. */
    ENCODED_BASE = 3,
    ENCODED_FP = 5,
};

/* Return addresses are not signed. */
static inline uint64_t architecture_strip_signature(uint64_t address, uint64_t highest_code_address)
{
    (void)highest_code_address;
    return address;
}

/* Where a register lies above the stack pointer, when a signal handler has returned to its trampoline. */
static inline uint64_t architecture_signal_offset(unsigned number)
{
    static const uint8_t slots[REGISTER_COUNT] = {13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16};
    return 40 + 8 * (uint64_t)slots[number];
}
