/* The table that the JIT or the ReadyToRun compiler leaves for each method: which IL each stretch of code came from. */
#pragma once

#include "base/cursor.h"

#define DEBUG_INFO_MAX_BYTES ((uint32_t)4 << 20)

enum debug_info_form {
    DEBUG_INFO_IN_NIBBLES, /* up to .NET 9 */
    DEBUG_INFO_OF_10,
    DEBUG_INFO_OF_11,
};

/* Passes the sizes that open the data, and gives that of the bounds, which come next. */
uint32_t debug_info_read_sizes(struct cursor *in, enum debug_info_form form);
/* The IL offset for an offset from the method's start. False if the code there belongs to no IL. */
bool debug_info_find(struct cursor bounds, enum debug_info_form form, uint32_t native_offset, uint32_t *ret_il_offset);
