/* Every managed function on arm64 keeps a frame record, so of its unwind data only the length is read. */
#include "symbolizer/unwind/unwind_info.h"

#include <errno.h>

enum {
    HEADER_BYTES = 4,
    LENGTH_MASK = (1 << 18) - 1,
    INSTRUCTION_BYTES = 4,
};

struct runtime_function runtime_function_read(struct cursor *in)
{
    struct runtime_function function = {0};
    function.begin = cursor_u32(in);
    function.unwind_info = cursor_u32(in);
    return function;
}

uint32_t unwind_info_code_size(struct cursor info)
{
    return (cursor_u32(&info) & LENGTH_MASK) * INSTRUCTION_BYTES;
}

size_t unwind_info_size(struct cursor info)
{
    (void)info;
    return HEADER_BYTES;
}

bool unwind_info_is_chained(struct cursor info, struct runtime_function *ret_parent)
{
    (void)info;
    (void)ret_parent;
    return false;
}

int unwind_info_rule(struct cursor info, uint32_t executed, struct unwind_rule *ret_rule)
{
    if (info.left < HEADER_BYTES)
        return -EBADMSG;
    *ret_rule = executed == 0 ? unwind_rule_of_call(0) : unwind_rule_of_frame_pointer();
    return 0;
}
