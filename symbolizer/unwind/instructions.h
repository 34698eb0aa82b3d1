/* The few things that the unwinder learns from machine code, where no table tells them. */
#pragma once

#include "base/cursor.h"
#include "symbolizer/unwind/rule.h"

enum {
    CODE_BYTES_BEFORE = 9,
    CODE_BYTES_AFTER = 32,
};

/* The code around a pc. Either side may be short or empty. */
struct code_window {
    uint64_t pc;
    struct cursor before; /* ends at pc */
    struct cursor after;  /* starts at pc */
};

/* Whether a call instruction ends at the pc, as one does at every true return address. */
bool instructions_follow_call(const struct code_window *code);
/* The size of the instruction that `code` starts with, if it is a division; else 0. */
size_t instructions_division_size(struct cursor code);
/* Whether the pc is just behind the system call of the C library's clone() or clone3(). No rule can hold there, as the
 * new thread starts there too, with another stack. */
bool instructions_follow_clone(const struct code_window *code);
/* Whether the pc is in the trampoline that a signal handler returns to. */
bool instructions_return_from_signal(const struct code_window *code);
/* If the pc is in an epilogue of the function [begin, end), gives the rule that the rest of it amounts to. */
bool instructions_epilogue_rule(const struct code_window *code, uint64_t begin, uint64_t end,
                                struct unwind_rule *ret_rule);
/* For code without tables: the rule after `executed` bytes of a function that opens with `prologue`, if that is one of
 * the plain forms that Mono's JIT writes. */
bool instructions_prologue_rule(struct cursor prologue, uint64_t executed, struct unwind_rule *ret_rule);
/* Where a direct call at `address` leads, or 0 if the code there does not look like one. */
uint64_t instructions_call_target(struct cursor code, uint64_t address);
/* Where an unboxing stub of Native AOT leads, or 0 if the code is something else. */
uint64_t instructions_unboxing_target(struct cursor code, uint64_t address);
/* Whether the instruction at `offset` in `code` may be reached otherwise than from the one before it. It errs towards
 * yes. */
bool instructions_may_jump_to(struct cursor code, size_t offset);
