/* The table that the JIT or the ReadyToRun compiler leaves for each method: which IL each stretch of code came from. */
#pragma once

#include "symbolizer/assembly/bit_reader.h"

#define DEBUG_INFO_MAX_BYTES ((uint32_t)4 << 20)

/* In place of an IL offset. */
#define DEBUG_INFO_EPILOGUE (UINT32_MAX - 2)
#define DEBUG_INFO_PROLOGUE (UINT32_MAX - 1)
#define DEBUG_INFO_UNMAPPED UINT32_MAX

enum debug_info_form {
    DEBUG_INFO_IN_NIBBLES, /* up to .NET 9 */
    DEBUG_INFO_OF_10,
    DEBUG_INFO_OF_11,
};

struct debug_info_sizes {
    uint32_t bounds;      /* they come first; 0 if there are none that can be used */
    uint32_t inline_tree; /* 0 unless it comes behind the bounds, as from .NET 11 on */
    uint64_t before_inline_tree;
};

/* Goes through the bounds in the order of the code. */
struct debug_info_bounds {
    uint64_t start; /* of the stretch that was read last, from the method's start */
    uint32_t il_offset;

    struct bit_reader reader;
    enum debug_info_form form;
    uint32_t left, native_bits, il_bits;
};

/* Passes the sizes that open the data. */
struct debug_info_sizes debug_info_read_sizes(struct cursor *in, enum debug_info_form form);
/* `in` must outlive the result, and fails if the bounds are damaged. */
struct debug_info_bounds debug_info_open_bounds(struct cursor *in, enum debug_info_form form);
bool debug_info_next_bound(struct debug_info_bounds *bounds);
/* The IL offset for an offset from the method's start. False if the code there belongs to no IL. */
bool debug_info_find(struct cursor bounds, enum debug_info_form form, uint32_t native_offset, uint32_t *ret_il_offset);
