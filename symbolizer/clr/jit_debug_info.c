#include "symbolizer/clr/jit_debug_info.h"

#include "symbolizer/assembly/debug_info.h"

enum {
    HAS_PATCHPOINTS = 1,
    HAS_INLINE_DATA = 2,
};

/* Up to .NET 10 a byte of flags comes first, and then what they announce. Gives 0 for an unknown flag. */
static uint64_t skip_preamble(const struct clr_runtime *runtime, uint64_t address)
{
    uint8_t bytes[24];
    struct cursor in = target_read_up_to(runtime->target, address++, bytes, sizeof(bytes));
    const uint8_t flags = cursor_u8(&in);
    if (in.failed || flags & ~(HAS_PATCHPOINTS | HAS_INLINE_DATA))
        return 0;
    if (flags & HAS_PATCHPOINTS)
        address += runtime->layout.patchpoint_size + 4 * cursor_field(in, runtime->layout.patchpoint_local_count, 4);
    if (flags & HAS_INLINE_DATA)
        address += 4 + (uint32_t)target_follow(runtime->target, address, 0);
    return address;
}

bool jit_debug_info_find(const struct clr_runtime *runtime, uint64_t address, uint32_t native_offset,
                         uint32_t *ret_il_offset)
{
    const enum debug_info_form form = runtime->layout.debug_info_form;
    if (form != DEBUG_INFO_OF_11)
        address = skip_preamble(runtime, address);
    if (!address)
        return false;
    uint8_t bytes[24];
    struct cursor in = target_read_up_to(runtime->target, address, bytes, sizeof(bytes));
    const uint32_t size = debug_info_read_sizes(&in, form);
    AUTO_FREE uint8_t *bounds = size > 0 ? malloc(size) : NULL;
    return bounds && target_read(runtime->target, address + (uint64_t)(in.at - bytes), bounds, size) == 0 &&
           debug_info_find(cursor_over(bounds, size), form, native_offset, ret_il_offset);
}
