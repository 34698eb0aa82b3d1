/* RUNTIME_FUNCTION and UNWIND_INFO: the Windows unwind data that .NET keeps for JIT and ReadyToRun code on Linux too.
 */
#pragma once

#include "base/cursor.h"
#include "symbolizer/unwind/rule.h"

/* A method's body or one of its funclets. The three are offsets from the base of its image or code heap. */
struct runtime_function {
    uint32_t begin, end, unwind_info;
};

/* On arm64 it leaves `end` zero, and unwind_info_code_size() tells the size. */
struct runtime_function runtime_function_read(struct cursor *in);
uint32_t unwind_info_code_size(struct cursor info);

/* The number of bytes that hold the codes of the UNWIND_INFO at `info`. */
size_t unwind_info_size(struct cursor info);
/* Whether `info` only refers to the unwind data of another function, as that of a method's cold part does. */
bool unwind_info_is_chained(struct cursor info, struct runtime_function *ret_parent);
/* The rule once `executed` bytes of the function have run. On x86-64 it does not hold in an epilogue.
 * -EBADMSG if the data is malformed, -ENOTSUP for a version or an operation that no known runtime uses. */
int unwind_info_rule(struct cursor info, uint32_t executed, struct unwind_rule *ret_rule);

/* The body or a funclet that holds some pc, in JIT or precompiled code. */
struct managed_function {
    uint64_t start, end; /* of the code that jumps may stay within */
    uint32_t executed;   /* how far the pc is into the code that `unwind_info` describes */
    struct cursor unwind_info;
    bool is_funclet;
};
