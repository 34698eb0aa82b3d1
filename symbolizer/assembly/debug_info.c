#include "symbolizer/assembly/debug_info.h"

#define INSTRUMENTED_MARK UINT32_MAX

/* A profiler may have rewritten the IL, while the PDB describes the old one. Such a method counts as having no bounds.
 */
struct debug_info_sizes debug_info_read_sizes(struct cursor *in, enum debug_info_form form)
{
    struct bit_reader reader = {.in = in};
    struct debug_info_sizes sizes = {.bounds = read_nibbles(&reader)};
    const bool has_long_header = form == DEBUG_INFO_OF_11 && sizes.bounds == 0;
    if (has_long_header)
        sizes.bounds = read_nibbles(&reader);
    const uint64_t variables = read_nibbles(&reader);
    const bool is_rewritten = has_long_header ? read_nibbles(&reader) > 0 : sizes.bounds == INSTRUMENTED_MARK;
    if (has_long_header) {
        const uint64_t patchpoints = read_nibbles(&reader);
        sizes.before_inline_tree = sizes.bounds + variables + patchpoints;
        sizes.inline_tree = read_nibbles(&reader);
        (void)read_nibbles(&reader); /* awaits */
    }
    return in->failed || is_rewritten || sizes.bounds > DEBUG_INFO_MAX_BYTES ? (struct debug_info_sizes){0} : sizes;
}

struct debug_info_bounds debug_info_open_bounds(struct cursor *in, enum debug_info_form form)
{
    struct debug_info_bounds bounds = {.reader.in = in, .form = form};
    bounds.left = read_nibbles(&bounds.reader);
    if (form == DEBUG_INFO_IN_NIBBLES)
        return bounds;
    bounds.native_bits = read_nibbles(&bounds.reader) + 1;
    bounds.il_bits = read_nibbles(&bounds.reader) + 1;
    bounds.reader = (struct bit_reader){.in = in};
    if (bounds.native_bits > 32 || bounds.il_bits > 32)
        *in = cursor_failed();
    return bounds;
}

bool debug_info_next_bound(struct debug_info_bounds *bounds)
{
    static const unsigned packed_flag_bits[] = {[DEBUG_INFO_OF_10] = 2, [DEBUG_INFO_OF_11] = 3};
    struct bit_reader *reader = &bounds->reader;
    const bool is_packed = bounds->form != DEBUG_INFO_IN_NIBBLES;
    if (bounds->left == 0 || reader->in->failed)
        return false;
    bounds->left--;
    (void)read_bits(reader, packed_flag_bits[bounds->form]);
    bounds->start += is_packed ? read_bits(reader, bounds->native_bits) : read_nibbles(reader);
    /* Offsets are stored plus three, which makes room for those that are none. */
    bounds->il_offset = (is_packed ? read_bits(reader, bounds->il_bits) : read_nibbles(reader)) + DEBUG_INFO_EPILOGUE;
    if (!is_packed)
        (void)read_nibbles(reader); /* flags */
    return !reader->in->failed;
}

bool debug_info_find(struct cursor bounds, enum debug_info_form form, uint32_t native_offset, uint32_t *ret_il_offset)
{
    struct debug_info_bounds bound = debug_info_open_bounds(&bounds, form);
    *ret_il_offset = DEBUG_INFO_UNMAPPED;
    while (debug_info_next_bound(&bound) && bound.start <= native_offset)
        if (bound.il_offset != DEBUG_INFO_EPILOGUE) /* which ends the statement before it */
            *ret_il_offset = bound.il_offset == DEBUG_INFO_PROLOGUE ? 0 : bound.il_offset;
    return !bounds.failed && *ret_il_offset != DEBUG_INFO_UNMAPPED;
}
