#include "symbolizer/assembly/ready_to_run.h"

#include <errno.h>

#include "symbolizer/assembly/debug_info.h"
#include "symbolizer/assembly/signature.h"

enum {
    SECTION_METHODS = 103,
    SECTION_DEBUG_INFO = 105,
    SECTION_INSTANCES = 109,
    SECTION_HOT_COLD_MAP = 120,
    MAX_HEADER_BYTES = 4096,
    MAX_FUNCTIONS = 1 << 24,
    MAX_TABLE_BYTES = 64 << 20,
    MAX_SIGNATURE_BYTES = 2048,
    MAX_FUNCLETS = 4096,
    MAX_OWNER_VALUE = (1 << 30) - 1,
    ARRAY_BLOCK_ELEMENTS = 16,
    VERSION_WITH_PACKED_BOUNDS = 16, /* the next has yet another form */

    METHOD_HAS_ARGUMENTS = 0x04,
    METHOD_IS_SLOT = 0x08,
    METHOD_IS_MEMBER_REF = 0x10,
    METHOD_IS_CONSTRAINED = 0x20,
    METHOD_HAS_OWNER = 0x40,
    METHOD_IN_OTHER_MODULE = 0x80,
    ELEMENT_OTHER_MODULE = 0x3f,
};

void r2r_image_init(struct r2r_image *image, const struct pe_image *pe)
{
    const uint32_t count = pe->exceptions.size / RUNTIME_FUNCTION_BYTES;
    *image = (struct r2r_image){.pe = pe, .function_count = count <= MAX_FUNCTIONS ? count : 0};
}

void r2r_image_done(struct r2r_image *image)
{
    free(image->owners);
    image->owners = NULL;
}

struct runtime_function r2r_image_function(const struct r2r_image *image, uint32_t index)
{
    struct cursor in = pe_image_read(image->pe, image->pe->exceptions.rva + (uint64_t)index * RUNTIME_FUNCTION_BYTES,
                                     RUNTIME_FUNCTION_BYTES);
    struct runtime_function function = runtime_function_read(&in);
    if (!function.end)
        function.end = function.begin + unwind_info_code_size(pe_image_read(image->pe, function.unwind_info, 4));
    return function;
}

bool r2r_image_find_function(const struct r2r_image *image, uint32_t rva, uint32_t *ret_index)
{
    for (uint32_t low = 0, high = image->function_count; low < high;) {
        const uint32_t middle = (low + high) / 2;
        const struct runtime_function function = r2r_image_function(image, middle);
        if (rva < function.begin) {
            high = middle;
        } else if (rva >= function.end) {
            low = middle + 1;
        } else {
            *ret_index = middle;
            return true;
        }
    }
    return false;
}

/* A number of the "native format": the trailing ones of its first byte count the bytes that follow. */
static uint32_t read_native_bits(struct cursor *in, unsigned *ret_bit_count)
{
    const uint8_t first = cursor_u8(in);
    const unsigned following = (unsigned)__builtin_ctz(~(unsigned)first);
    if (following >= 4) {
        *ret_bit_count = 32;
        return cursor_u32(in);
    }
    *ret_bit_count = 7 * (following + 1);
    return (uint32_t)(first | cursor_uint(in, following) << 8) >> (following + 1);
}

static uint32_t read_native_unsigned(struct cursor *in)
{
    unsigned bit_count;
    return read_native_bits(in, &bit_count);
}

static int32_t read_native_signed(struct cursor *in)
{
    unsigned bit_count;
    const uint32_t value = read_native_bits(in, &bit_count);
    return (int32_t)(value << (32 - bit_count)) >> (32 - bit_count);
}

/* `in` is at an entry point, which starts with the index of its function. */
static void note_entry_point(struct r2r_image *image, struct cursor in, enum r2r_role role, uint64_t value)
{
    const uint32_t id = read_native_unsigned(&in);
    const uint32_t index = id >> (id & 1 ? 2 : 1);
    if (!in.failed && index < image->function_count && value <= MAX_OWNER_VALUE &&
        image->owners[index].role == R2R_FUNCLET)
        image->owners[index] = (struct r2r_owner){.role = role & 3, .value = value & MAX_OWNER_VALUE};
}

/* Each block of a sparse array is a binary tree over the low bits of the index. A failed cursor if it is absent. */
static struct cursor find_in_block(struct cursor node, uint32_t index)
{
    for (uint32_t bit = ARRAY_BLOCK_ELEMENTS / 2; bit > 0; bit >>= 1) {
        struct cursor next = node;
        const uint32_t value = read_native_unsigned(&next);
        if (index & bit && value & 2)
            cursor_skip(&node, value >> 2);
        else if (!(index & bit) && value & 1)
            node = next;
        else
            return value == (index % ARRAY_BLOCK_ELEMENTS) << 2 ? next : cursor_failed();
    }
    return node;
}

struct sparse_array {
    struct cursor blocks;
    uint32_t count;
    size_t offset_size;
};

static struct sparse_array open_array(struct cursor table)
{
    const uint32_t header = read_native_unsigned(&table);
    return (struct sparse_array){table, header >> 2, (size_t)1 << MIN(header & 3, 2)};
}

static struct cursor find_block(const struct sparse_array *array, uint32_t index)
{
    const uint64_t block =
        cursor_field(array->blocks, index / ARRAY_BLOCK_ELEMENTS * array->offset_size, array->offset_size);
    return index < array->count ? cursor_at(array->blocks, block) : cursor_failed();
}

/* Visits the elements below a node of a block's tree, which is quicker than looking for each. */
// NOLINTNEXTLINE(misc-no-recursion): four deep
static void note_methods(struct r2r_image *image, struct cursor node, uint32_t index, uint32_t bit)
{
    struct cursor next = node;
    const uint32_t value = bit ? read_native_unsigned(&next) : 0;
    if (value & 1)
        note_methods(image, next, index, bit / 2);
    if (value & 2)
        note_methods(image, cursor_at(node, value >> 2), index | bit, bit / 2);
    if (bit && !(value & 3)) /* a lone element, or none */
        index = index - index % ARRAY_BLOCK_ELEMENTS + (value >> 2);
    if (!(value & 3) && value >> 2 < ARRAY_BLOCK_ELEMENTS)
        note_entry_point(image, next, R2R_METHOD, index + 1);
}

static int index_methods(struct r2r_image *image, struct cursor table)
{
    const struct sparse_array array = open_array(table);
    if (array.blocks.failed || array.count > MAX_FUNCTIONS ||
        array.count / ARRAY_BLOCK_ELEMENTS * array.offset_size > array.blocks.left)
        return -EBADMSG;
    for (uint32_t i = 0; i < array.count; i += ARRAY_BLOCK_ELEMENTS)
        note_methods(image, find_block(&array, i), i, ARRAY_BLOCK_ELEMENTS / 2);
    return 0;
}

static bool read_instance(struct cursor *in, struct r2r_instance *ret_instance)
{
    struct r2r_instance instance = {.owner_type = cursor_failed(), .method_arguments = cursor_failed()};
    const uint32_t flags = metadata_read_compressed(in);
    if (flags & METHOD_IN_OTHER_MODULE)
        (void)metadata_read_compressed(in);
    if (flags & METHOD_HAS_OWNER) {
        instance.owner_type = *in;
        signature_read_type(NULL, in, NULL);
    }
    instance.is_foreign = flags & (METHOD_IN_OTHER_MODULE | METHOD_IS_SLOT) ||
                          cursor_field(instance.owner_type, 0, 1) == ELEMENT_OTHER_MODULE;
    instance.table = flags & METHOD_IS_MEMBER_REF ? TABLE_MEMBER_REF : TABLE_METHOD_DEF;
    instance.row = metadata_read_compressed(in);
    if (flags & METHOD_HAS_ARGUMENTS) {
        instance.method_arguments = *in;
        signature_read_type_list(NULL, in, NULL);
    }
    if (flags & METHOD_IS_CONSTRAINED)
        signature_read_type(NULL, in, NULL);
    *ret_instance = instance;
    return !in->failed;
}

bool r2r_image_read_instance(const struct r2r_image *image, uint32_t rva, struct r2r_instance *ret_instance)
{
    struct cursor in = pe_image_read(image->pe, rva, MAX_SIGNATURE_BYTES);
    return read_instance(&in, ret_instance);
}

/* The buckets of the hash table lie end to end. Each entry is a byte of the hash and the distance to a signature,
 * behind which is the entry point. */
static int index_instances(struct r2r_image *image, struct cursor table, uint32_t table_rva)
{
    const uint8_t header = cursor_u8(&table);
    const size_t offset_size = (size_t)1 << MIN(header & 3, 2);
    if (header >> 2 > 24)
        return -EBADMSG;
    const uint64_t end = cursor_field(table, offset_size << (header >> 2), offset_size);
    struct cursor entries = cursor_at(table, cursor_field(table, 0, offset_size));
    for (uint64_t count = 0; table.left - entries.left < end; count++) {
        cursor_skip(&entries, 1);
        const uint64_t position = table.left - entries.left;
        const uint64_t rva = table_rva + 1 + position + (uint64_t)read_native_signed(&entries);
        struct cursor in = pe_image_read(image->pe, rva, MAX_SIGNATURE_BYTES);
        struct r2r_instance instance;
        if (entries.failed || count > 4 * (uint64_t)image->function_count || !read_instance(&in, &instance))
            return -EBADMSG;
        note_entry_point(image, in, R2R_INSTANCE, rva);
    }
    return 0;
}

static int index_cold_parts(struct r2r_image *image, struct cursor table)
{
    while (table.left >= 8) {
        const uint32_t cold = cursor_u32(&table);
        const uint32_t hot = cursor_u32(&table);
        if (cold >= image->function_count || hot >= cold)
            return -EBADMSG;
        image->owners[cold] = (struct r2r_owner){.role = R2R_COLD_PART, .value = hot & MAX_OWNER_VALUE};
    }
    return 0;
}

static int build_index(struct r2r_image *image)
{
    struct cursor in = pe_image_read(image->pe, image->pe->native_header.rva, MAX_HEADER_BYTES);
    if (!cursor_accept(&in, "RTR", 4))
        return -ENOTSUP;
    image->major_version = cursor_u16(&in);
    cursor_skip(&in, 6); /* minor version, flags */
    if (!allowance_take(blob_allowance(image->pe->bytes), image->function_count * sizeof(*image->owners)))
        return -EFBIG;
    image->owners = calloc(image->function_count, sizeof(*image->owners));
    int result = image->owners ? 0 : -ENOMEM;

    uint32_t last_type = 0;
    for (uint32_t count = cursor_u32(&in); count > 0 && result == 0; count--) {
        const uint32_t type = cursor_u32(&in);
        const struct pe_directory place = pe_directory_read(&in);
        if (in.failed)
            return -EBADMSG;
        if (type == SECTION_DEBUG_INFO && place.size <= MAX_TABLE_BYTES)
            image->debug_info = place;
        if (type != SECTION_METHODS && type != SECTION_INSTANCES && type != SECTION_HOT_COLD_MAP)
            continue;
        if (type <= last_type || place.size > MAX_TABLE_BYTES)
            return -EBADMSG;
        last_type = type;

        const struct cursor table = pe_image_read(image->pe, place.rva, place.size);
        if (type == SECTION_METHODS)
            result = index_methods(image, table);
        else if (type == SECTION_INSTANCES)
            result = index_instances(image, table, place.rva);
        else
            result = index_cold_parts(image, table);
    }
    return result;
}

uint32_t r2r_image_find_body(struct r2r_image *image, uint32_t index, bool *ret_is_funclet)
{
    /* Half an index would pass the methods that it lacks off as funclets of their neighbours. */
    if (!image->is_indexed && build_index(image) < 0)
        r2r_image_done(image);
    image->is_indexed = true;

    *ret_is_funclet = false;
    if (!image->owners)
        return index;
    uint32_t body = index;
    while (body > 0 && index - body < MAX_FUNCLETS && image->owners[body].role == R2R_FUNCLET)
        body--;
    if (image->owners[body].role == R2R_FUNCLET)
        return index;
    *ret_is_funclet = body != index;
    return image->owners[body].role == R2R_COLD_PART ? image->owners[body].value : body;
}

/* 0 if the function is not that of a row in this image's MethodDef. */
static uint32_t method_row(const struct r2r_image *image, uint32_t index)
{
    const struct r2r_owner owner = image->owners[index];
    struct r2r_instance instance;
    if (owner.role == R2R_INSTANCE && r2r_image_read_instance(image, owner.value, &instance))
        return !instance.is_foreign && instance.table == TABLE_METHOD_DEF ? instance.row : 0;
    return owner.role == R2R_METHOD ? owner.value : 0;
}

bool r2r_image_find_il(struct r2r_image *image, uint32_t rva, uint32_t *ret_row, uint32_t *ret_il_offset)
{
    uint32_t index;
    bool is_funclet;
    if (!r2r_image_find_function(image, rva, &index))
        return false;
    const uint32_t body = r2r_image_find_body(image, index, &is_funclet);
    if (!image->owners || image->major_version > VERSION_WITH_PACKED_BOUNDS)
        return false;
    for (uint32_t part = index; part > body; part--)
        if (image->owners[part].role != R2R_FUNCLET) /* in a cold part, offsets go on from the end of the hot one */
            return false;

    const struct cursor table = pe_image_read(image->pe, image->debug_info.rva, image->debug_info.size);
    const struct sparse_array array = open_array(table);
    struct cursor in = find_in_block(find_block(&array, body), body);
    const uint64_t position = table.left - in.left;
    const uint32_t look_back = read_native_unsigned(&in); /* to the same data, of an earlier method */
    if (look_back)
        in = cursor_at(table, position - look_back);
    const struct cursor bounds = cursor_split(&in, debug_info_read_sizes(&in));
    *ret_row = method_row(image, body);
    return *ret_row && debug_info_find(bounds, image->major_version == VERSION_WITH_PACKED_BOUNDS,
                                       rva - r2r_image_function(image, body).begin, ret_il_offset);
}
