#include "symbolizer/assembly/debug_info.h"

#include "base/macros.h"

enum {
    /* IL offsets are stored plus three, which makes room for these. */
    STORED_EPILOGUE = 0,
    STORED_PROLOGUE = 1,
    STORED_UNMAPPED = 2,
    STORED_FIRST_IL = 3,
};

#define INSTRUMENTED_MARK UINT32_MAX

/* Low bits first. */
struct bit_reader {
    struct cursor *in;
    uint64_t bits;
    unsigned count;
};

static uint32_t read_bits(struct bit_reader *reader, unsigned count)
{
    for (; reader->count < count; reader->count += 8)
        reader->bits |= (uint64_t)cursor_u8(reader->in) << reader->count;
    const uint32_t value = (uint32_t)(reader->bits & (((uint64_t)1 << count) - 1));
    reader->bits >>= count;
    reader->count -= count;
    return value;
}

/* Three bits a nibble, the high ones first; the fourth says that more follow. */
static uint32_t read_nibbles(struct bit_reader *reader)
{
    uint32_t value = 0;
    uint32_t nibble;
    do {
        nibble = read_bits(reader, 4);
        value = value << 3 | (nibble & 7);
    } while (nibble & 8);
    return value;
}

/* A profiler may have rewritten the IL, while the PDB describes the old one. Such a method counts as having no bounds.
 */
uint32_t debug_info_read_sizes(struct cursor *in, enum debug_info_form form)
{
    struct bit_reader reader = {.in = in};
    uint32_t size = read_nibbles(&reader);
    const bool has_long_header = form == DEBUG_INFO_OF_11 && size == 0;
    if (has_long_header)
        size = read_nibbles(&reader);
    (void)read_nibbles(&reader); /* variables */
    const bool is_rewritten = has_long_header ? read_nibbles(&reader) > 0 : size == INSTRUMENTED_MARK;
    for (unsigned i = 0; has_long_header && i < 3; i++)
        (void)read_nibbles(&reader); /* patchpoints, inlining, awaits */
    return in->failed || is_rewritten || size > DEBUG_INFO_MAX_BYTES ? 0 : size;
}

bool debug_info_find(struct cursor bounds, enum debug_info_form form, uint32_t native_offset, uint32_t *ret_il_offset)
{
    static const unsigned packed_flag_bits[] = {[DEBUG_INFO_OF_10] = 2, [DEBUG_INFO_OF_11] = 3};
    const bool is_packed = form != DEBUG_INFO_IN_NIBBLES;
    struct bit_reader reader = {.in = &bounds};
    uint32_t count = read_nibbles(&reader);
    const uint32_t native_bits = is_packed ? read_nibbles(&reader) + 1 : 0;
    const uint32_t il_bits = is_packed ? read_nibbles(&reader) + 1 : 0;
    if (native_bits > 32 || il_bits > 32)
        return false;
    if (is_packed)
        reader = (struct bit_reader){.in = &bounds};

    uint32_t found = STORED_UNMAPPED;
    for (uint64_t start = 0; count > 0 && !bounds.failed; count--) {
        (void)read_bits(&reader, packed_flag_bits[form]);
        start += is_packed ? read_bits(&reader, native_bits) : read_nibbles(&reader);
        const uint32_t stored = is_packed ? read_bits(&reader, il_bits) : read_nibbles(&reader);
        if (!is_packed)
            (void)read_nibbles(&reader); /* flags */
        if (start > native_offset)
            break;
        if (stored != STORED_EPILOGUE) /* which ends the statement before it */
            found = stored == STORED_PROLOGUE ? STORED_FIRST_IL : stored;
    }
    *ret_il_offset = found - STORED_FIRST_IL;
    return !bounds.failed && found != STORED_UNMAPPED;
}
