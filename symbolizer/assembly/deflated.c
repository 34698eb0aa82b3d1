#include "symbolizer/assembly/deflated.h"

#include <errno.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/macros.h"

int deflated_unpack(struct cursor packed, uint32_t size, struct blob **ret_bytes)
{
    if (packed.failed || size == 0)
        return -EBADMSG;
    AUTO_FREE uint8_t *bytes = malloc(size);
    z_stream stream = {.next_in = packed.at, .avail_in = (uInt)packed.left, .next_out = bytes, .avail_out = size};
    if (!bytes || inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return -ENOMEM;
    const bool is_whole = inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
    (void)inflateEnd(&stream);
    return is_whole ? blob_from_allocation(TAKE(bytes), size, ret_bytes) : -EBADMSG;
}
