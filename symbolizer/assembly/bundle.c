#include "symbolizer/assembly/bundle.h"

#include <errno.h>

#include "base/macros.h"
#include "symbolizer/assembly/deflated.h"

#define MAX_CONTENTS_BYTES (4 * MIB)
#define MAX_UNPACKED_BYTES (256 * MIB)

enum {
    FIRST_VERSION_WITH_COMPRESSION = 6,
    PLACES_OF_SETTINGS_BYTES = 40,
};

uint64_t bundle_find_contents(struct cursor host_data)
{
    /* The bundler writes the offset in front of a mark that starts so. */
    static const uint8_t mark[] = {0x8b, 0x12, 0x02, 0xb9, 0x6a, 0x61, 0x20, 0x38,
                                   0x72, 0x7b, 0x93, 0x02, 0x14, 0xd7, 0xa0, 0x32};
    const struct cursor rest = cursor_after(host_data, mark, sizeof(mark));
    return rest.failed ? 0 : cursor_field(host_data, host_data.left - rest.left - sizeof(mark) - 8, 8);
}

/* Its length comes first, seven bits a byte. No path needs more than two. */
static struct cursor read_text(struct cursor *in)
{
    const uint8_t first = cursor_u8(in);
    return cursor_split(in, first < 0x80 ? first : (first & 0x7fU) | (unsigned)cursor_u8(in) << 7);
}

bool bundle_find_file(struct blob *bytes, uint64_t contents, const char *name, struct bundled_file *ret_file)
{
    struct cursor in = blob_up_to(bytes, contents, MAX_CONTENTS_BYTES);
    if (cursor_u32(&in) < FIRST_VERSION_WITH_COMPRESSION)
        return false;
    cursor_skip(&in, 4); /* the minor version */
    uint32_t count = cursor_u32(&in);
    (void)read_text(&in); /* the bundle's id */
    cursor_skip(&in, PLACES_OF_SETTINGS_BYTES);
    for (; count > 0 && !in.failed; count--) {
        ret_file->offset = cursor_u64(&in);
        ret_file->size = cursor_u64(&in);
        ret_file->packed_size = cursor_u64(&in);
        cursor_skip(&in, 1); /* the kind of file */
        struct cursor path = read_text(&in);
        if (cursor_accept(&path, name, strlen(name)) && path.left == 0)
            return true;
    }
    return false;
}

int bundle_unpack(struct blob *bytes, const struct bundled_file *file, struct blob **ret_content)
{
    if (MAX(file->size, file->packed_size) > MAX_UNPACKED_BYTES || !allowance_take(blob_allowance(bytes), file->size))
        return -EFBIG;
    return deflated_unpack(blob_range(bytes, file->offset, file->packed_size), (uint32_t)file->size, ret_content);
}
