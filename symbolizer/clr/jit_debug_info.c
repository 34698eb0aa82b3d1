#include "symbolizer/clr/jit_debug_info.h"

#include "symbolizer/assembly/debug_info.h"

enum {
    HAS_PATCHPOINTS = 1,
    HAS_INLINE_DATA = 2,
};

bool jit_debug_info_find(const struct clr_runtime *runtime, uint64_t address, uint32_t native_offset,
                         uint32_t *ret_il_offset)
{
    const struct target *target = runtime->target;
    uint8_t bytes[24];
    struct cursor in = target_read_up_to(target, address++, bytes, sizeof(bytes));
    const uint8_t flags = cursor_u8(&in);
    if (in.failed || flags & ~(HAS_PATCHPOINTS | HAS_INLINE_DATA))
        return false;
    if (flags & HAS_PATCHPOINTS)
        address += runtime->layout.patchpoint_size + 4 * cursor_field(in, runtime->layout.patchpoint_local_count, 4);
    if (flags & HAS_INLINE_DATA)
        address += 4 + (uint32_t)target_follow(target, address, 0);

    in = target_read_up_to(target, address, bytes, sizeof(bytes));
    const uint32_t size = debug_info_read_sizes(&in);
    AUTO_FREE uint8_t *bounds = size > 0 ? malloc(size) : NULL;
    return bounds && target_read(target, address + (uint64_t)(in.at - bytes), bounds, size) == 0 &&
           debug_info_find(cursor_over(bounds, size), runtime->layout.has_packed_bounds, native_offset, ret_il_offset);
}
