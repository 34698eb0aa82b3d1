#include "userspace/support/gzip.h"

#include <errno.h>
#include <limits.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    MEMORY_LEVEL = 8,
    QUICK_LEVEL = 3,
    TIGHT_LEVEL = 6,
};

static int pump(z_stream *stream, int (*step)(z_streamp, int), int flush, size_t limit, struct text *out)
{
    for (;;) {
        uint8_t chunk[32 * KIB];
        stream->next_out = chunk;
        stream->avail_out = sizeof(chunk);
        const int status = step(stream, flush);
        text_append(out, chunk, sizeof(chunk) - stream->avail_out);
        if (out->failed)
            return -ENOMEM;
        if (stream->total_out > limit)
            return -EFBIG;
        if (status != Z_OK)
            return status == Z_STREAM_END ? 0 : -EBADMSG;
    }
}

static int pack(struct cursor in, int level, struct text *out)
{
    z_stream stream = {.next_in = in.at, .avail_in = (uInt)in.left};
    if (in.left > UINT_MAX || deflateInit2(&stream, level, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL, 0) != Z_OK)
        return -ENOMEM;
    const int result = pump(&stream, deflate, Z_FINISH, SIZE_MAX, out);
    (void)deflateEnd(&stream);
    return result;
}

int gzip_pack(struct cursor in, struct text *out)
{
    return pack(in, QUICK_LEVEL, out);
}

int gzip_pack_tightly(struct cursor in, struct text *out)
{
    return pack(in, TIGHT_LEVEL, out);
}

int gzip_unpack(struct cursor in, size_t limit, struct text *out)
{
    z_stream stream = {.next_in = in.at, .avail_in = (uInt)in.left};
    if (in.left > UINT_MAX || inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        return -ENOMEM;
    const int result = pump(&stream, inflate, Z_NO_FLUSH, limit, out);
    (void)inflateEnd(&stream);
    return result;
}
