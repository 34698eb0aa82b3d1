#include "symbolizer/jit/jitdump.h"

#include <errno.h>

#include "base/macros.h"

#define MAGIC 0x4A695444U

enum {
    FILE_HEADER_BYTES = 40,
    RECORD_HEADER_BYTES = 16,
    LOAD_FIXED_BYTES = RECORD_HEADER_BYTES + 40,
    RECORD_LOAD = 0,
    FLAG_PROCESSOR_CLOCK = 1,
};

static uint32_t read_u32(const struct jitdump_parser *parser, struct cursor *in)
{
    const uint32_t value = cursor_u32(in);
    return parser->is_swapped ? __builtin_bswap32(value) : value;
}

static uint64_t read_u64(const struct jitdump_parser *parser, struct cursor *in)
{
    const uint64_t value = cursor_u64(in);
    return parser->is_swapped ? __builtin_bswap64(value) : value;
}

static int read_file_header(struct jitdump_parser *parser, struct cursor in)
{
    if (in.left < FILE_HEADER_BYTES)
        return -EAGAIN;
    const uint32_t magic = cursor_u32(&in);
    parser->is_swapped = magic == __builtin_bswap32(MAGIC);
    cursor_skip(&in, 4); /* version */
    const uint32_t size = read_u32(parser, &in);
    cursor_skip(&in, 20); /* machine, padding, pid, time */
    parser->has_monotonic_times = !(read_u64(parser, &in) & FLAG_PROCESSOR_CLOCK);
    if ((magic != MAGIC && !parser->is_swapped) || size < FILE_HEADER_BYTES)
        return -EBADMSG;
    parser->has_header = true;
    parser->bytes_to_skip = size;
    return 0;
}

static int read_load(const struct jitdump_parser *parser, struct cursor in, uint32_t size, struct jitdump_load *load)
{
    if (size <= LOAD_FIXED_BYTES)
        return -EBADMSG;
    const bool is_whole = in.left >= size;
    struct cursor record = cursor_split(&in, MIN(in.left, size));
    cursor_skip(&record, 8); /* id, size */
    const uint64_t time = read_u64(parser, &record);
    cursor_skip(&record, 16); /* pid, tid, vma */
    load->time = parser->has_monotonic_times ? time : 0;
    load->start = read_u64(parser, &record);
    load->size = read_u64(parser, &record);
    cursor_skip(&record, 8); /* index */
    const char *name = cursor_string(&record);
    if (!name)
        return is_whole ? -EBADMSG : -EAGAIN;
    load->name = cursor_over(name, strlen(name));
    return 0;
}

int jitdump_next(struct jitdump_parser *parser, struct cursor *in, struct jitdump_load *ret_load)
{
    int result = parser->has_header ? 0 : read_file_header(parser, *in);
    while (result == 0) {
        const uint64_t skipped = MIN(parser->bytes_to_skip, in->left);
        cursor_skip(in, skipped);
        parser->bytes_to_skip -= skipped;
        if (in->left < RECORD_HEADER_BYTES)
            return -EAGAIN;

        struct cursor header = *in;
        const uint32_t id = read_u32(parser, &header);
        const uint32_t size = read_u32(parser, &header);
        if (size < RECORD_HEADER_BYTES)
            return -EBADMSG;
        if (id == RECORD_LOAD)
            result = read_load(parser, *in, size, ret_load);
        if (result == 0)
            parser->bytes_to_skip = size;
        if (id == RECORD_LOAD)
            break;
    }
    return result;
}
