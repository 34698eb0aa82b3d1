#include "symbolizer/assembly/ready_to_run.h"

#include <errno.h>

#include "symbolizer/assembly/debug_info.h"
#include "symbolizer/assembly/native_format.h"

enum {
    SECTION_METHODS = 103,
    SECTION_DEBUG_INFO = 105,
    SECTION_INSTANCES = 109,
    SECTION_MANIFEST = 112,
    SECTION_COMPONENTS = 115,
    SECTION_COMPONENT_IDS = 118,
    SECTION_HOT_COLD_MAP = 120,
    COMPONENT_BYTES = 16,
    MAX_COMPONENTS = 16384,
    MAX_HEADER_BYTES = 4096,
    MAX_FUNCTIONS = 1 << 24,
    MAX_TABLE_BYTES = 64 << 20,
    MAX_SIGNATURE_BYTES = 2048,
    MAX_FUNCLETS = 4096,
    MAX_OWNER_VALUE = (1 << 30) - 1,
    ARRAY_BLOCK_ELEMENTS = 16,
    VERSION_OF_10 = 16,
    VERSION_OF_11 = 26,

    METHOD_HAS_ARGUMENTS = 0x04,
    METHOD_IS_SLOT = 0x08,
    METHOD_IS_MEMBER_REF = 0x10,
    METHOD_IS_CONSTRAINED = 0x20,
    METHOD_HAS_OWNER = 0x40,
    METHOD_IN_OTHER_MODULE = 0x80,
    METHOD_IS_ASYNC_VARIANT = 0x100,
};

void r2r_image_init(struct r2r_image *image, const struct pe_image *pe)
{
    const uint32_t count = pe->exceptions.size / RUNTIME_FUNCTION_BYTES;
    *image = (struct r2r_image){
        .pe = pe, .core_library = R2R_NO_COMPONENT, .function_count = count <= MAX_FUNCTIONS ? count : 0};
}

void r2r_image_done(struct r2r_image *image)
{
    free(TAKE(image->owners));
    free(TAKE(image->components));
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

/* `in` is at an entry point, which starts with the index of its function. */
static void note_entry_point(struct r2r_image *image, struct cursor in, enum r2r_role role, uint64_t value,
                             uint16_t component)
{
    const uint32_t id = native_format_read(&in);
    const uint32_t index = id >> (id & 1 ? 2 : 1);
    if (in.failed || index >= image->function_count || value > MAX_OWNER_VALUE ||
        image->owners[index].role != R2R_FUNCLET)
        return;
    image->owners[index] = (struct r2r_owner){.role = role & 3, .value = value & MAX_OWNER_VALUE};
    if (image->components)
        image->components[index] = component;
}

/* Each block of a sparse array is a binary tree over the low bits of the index. A failed cursor if it is absent. */
static struct cursor find_in_block(struct cursor node, uint32_t index)
{
    for (uint32_t bit = ARRAY_BLOCK_ELEMENTS / 2; bit > 0; bit >>= 1) {
        struct cursor next = node;
        const uint32_t value = native_format_read(&next);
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
    const uint32_t header = native_format_read(&table);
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
static void note_methods(struct r2r_image *image, uint16_t component, struct cursor node, uint32_t index, uint32_t bit)
{
    struct cursor next = node;
    const uint32_t value = bit ? native_format_read(&next) : 0;
    if (value & 1)
        note_methods(image, component, next, index, bit / 2);
    if (value & 2)
        note_methods(image, component, cursor_at(node, value >> 2), index | bit, bit / 2);
    if (bit && !(value & 3)) /* a lone element, or none */
        index = index - index % ARRAY_BLOCK_ELEMENTS + (value >> 2);
    if (!(value & 3) && value >> 2 < ARRAY_BLOCK_ELEMENTS)
        note_entry_point(image, next, R2R_METHOD, index + 1, component);
}

static struct cursor read_table(const struct r2r_image *image, struct pe_directory place)
{
    return place.size <= MAX_TABLE_BYTES ? pe_image_read(image->pe, place.rva, place.size) : cursor_failed();
}

/* `*budget` is the number of rows that may still be visited, as the tables of components could all be the same. */
static int index_methods(struct r2r_image *image, struct pe_directory place, uint16_t component, uint32_t *budget)
{
    if (!place.rva)
        return 0;
    const struct sparse_array array = open_array(read_table(image, place));
    if (array.blocks.failed || array.count > *budget ||
        array.count / ARRAY_BLOCK_ELEMENTS * array.offset_size > array.blocks.left)
        return -EBADMSG;
    *budget -= array.count;
    for (uint32_t i = 0; i < array.count; i += ARRAY_BLOCK_ELEMENTS)
        note_methods(image, component, find_block(&array, i), i, ARRAY_BLOCK_ELEMENTS / 2);
    return 0;
}

static bool read_instance(struct cursor *in, struct r2r_instance *ret_instance)
{
    const struct signature_scope none = {0};
    struct r2r_instance instance = {.owner_type = cursor_failed(), .method_arguments = cursor_failed()};
    const uint32_t flags = metadata_read_compressed(in);
    if (flags & METHOD_IN_OTHER_MODULE)
        instance.assembly = metadata_read_compressed(in);
    if (flags & METHOD_HAS_OWNER) {
        instance.owner_type = *in;
        instance.owner = signature_find_owner(*in);
        signature_read_type(none, in, NULL);
    }
    if (!(flags & METHOD_IN_OTHER_MODULE))
        instance.assembly = instance.owner.index;
    instance.is_slot = flags & METHOD_IS_SLOT;
    instance.is_async_variant = flags & METHOD_IS_ASYNC_VARIANT;
    instance.table = flags & METHOD_IS_MEMBER_REF ? TABLE_MEMBER_REF : TABLE_METHOD_DEF;
    instance.row = metadata_read_compressed(in);
    if (flags & METHOD_HAS_ARGUMENTS) {
        instance.method_arguments = *in;
        signature_read_type_list(none, in, NULL);
    }
    if (flags & METHOD_IS_CONSTRAINED)
        signature_read_type(none, in, NULL);
    *ret_instance = instance;
    return !in->failed;
}

bool r2r_image_read_instance(const struct r2r_image *image, uint32_t rva, struct r2r_instance *ret_instance)
{
    struct cursor in = pe_image_read(image->pe, rva, MAX_SIGNATURE_BYTES);
    return read_instance(&in, ret_instance);
}

/* Each entry is a signature, behind which is the entry point. */
static int index_instances(struct r2r_image *image, struct pe_directory place)
{
    if (!place.rva)
        return 0;
    struct native_format_table table = native_format_open_table(read_table(image, place));
    uint64_t offset;
    for (uint64_t count = 0; native_format_next_entry(&table, &offset); count++) {
        struct cursor in = pe_image_read(image->pe, place.rva + offset, MAX_SIGNATURE_BYTES);
        struct r2r_instance instance;
        if (count > 4 * (uint64_t)image->function_count || !read_instance(&in, &instance))
            return -EBADMSG;
        note_entry_point(image, in, R2R_INSTANCE, place.rva + offset, 0);
    }
    return table.entries.failed ? -EBADMSG : 0;
}

static int index_cold_parts(struct r2r_image *image, struct cursor table)
{
    if (table.failed)
        return -EBADMSG;
    while (table.left >= 8) {
        const uint32_t cold = cursor_u32(&table);
        const uint32_t hot = cursor_u32(&table);
        if (cold >= image->function_count || hot >= cold)
            return -EBADMSG;
        image->owners[cold] = (struct r2r_owner){.role = R2R_COLD_PART, .value = hot & MAX_OWNER_VALUE};
    }
    return 0;
}

/* `in` is at the flags of a header, which its list of sections follows. */
static bool read_sections(struct cursor in, struct r2r_sections *sections)
{
    const struct {
        uint32_t type;
        struct pe_directory *place;
    } wanted[] = {
        {SECTION_METHODS, &sections->methods},         {SECTION_DEBUG_INFO, &sections->debug_info},
        {SECTION_INSTANCES, &sections->instances},     {SECTION_MANIFEST, &sections->manifest},
        {SECTION_COMPONENTS, &sections->components},   {SECTION_COMPONENT_IDS, &sections->component_ids},
        {SECTION_HOT_COLD_MAP, &sections->cold_parts},
    };
    cursor_skip(&in, 4);
    for (uint32_t count = cursor_u32(&in); count > 0 && !in.failed; count--) {
        const uint32_t type = cursor_u32(&in);
        const struct pe_directory place = pe_directory_read(&in);
        for (size_t i = 0; i < COUNT_OF(wanted); i++)
            if (wanted[i].type == type)
                *wanted[i].place = place;
    }
    return !in.failed;
}

void r2r_image_read_header(struct r2r_image *image)
{
    if (image->has_read_header)
        return;
    image->has_read_header = true;
    struct cursor in = pe_image_read(image->pe, image->pe->native_header.rva, MAX_HEADER_BYTES);
    struct r2r_sections sections = {0};
    if (!cursor_accept(&in, "RTR", 4) || !read_sections(cursor_at(in, 4), &sections))
        return;
    image->major_version = cursor_u16(&in);
    image->minor_version = cursor_u16(&in);
    image->sections = sections;
}

bool r2r_image_has_runtime_async(const struct r2r_image *image)
{
    return image->major_version > VERSION_OF_10;
}

uint32_t r2r_image_component_count(const struct r2r_image *image)
{
    return image->sections.components.size / COMPONENT_BYTES;
}

struct cursor r2r_image_component_id(const struct r2r_image *image, uint32_t component)
{
    struct cursor in =
        cursor_at(read_table(image, image->sections.component_ids), (uint64_t)component * METADATA_GUID_BYTES);
    return cursor_split(&in, METADATA_GUID_BYTES);
}

/* Each has a header of its own, with the table of its methods. */
static int index_components(struct r2r_image *image, uint32_t *budget)
{
    const uint32_t count = r2r_image_component_count(image);
    if (count == 0)
        return 0;
    if (count > MAX_COMPONENTS ||
        !allowance_take(blob_allowance(image->pe->bytes), image->function_count * sizeof(*image->components)))
        return -EFBIG;
    image->components = calloc(image->function_count, sizeof(*image->components));
    int result = image->components ? 0 : -ENOMEM;
    const struct cursor table = read_table(image, image->sections.components);
    for (uint32_t i = 0; i < count && result == 0; i++) {
        const uint64_t header = cursor_field(table, (uint64_t)i * COMPONENT_BYTES + 8, 4);
        struct r2r_sections own = {0};
        result = read_sections(pe_image_read(image->pe, header, MAX_HEADER_BYTES), &own)
                     ? index_methods(image, own.methods, (uint16_t)i, budget)
                     : -EBADMSG;
    }
    return result;
}

static int build_index(struct r2r_image *image)
{
    r2r_image_read_header(image);
    const struct r2r_sections *sections = &image->sections;
    if (!sections->methods.rva && !sections->components.rva)
        return -ENOTSUP;
    if (!allowance_take(blob_allowance(image->pe->bytes), image->function_count * sizeof(*image->owners)))
        return -EFBIG;
    struct blob_pass pass = blob_pass_begin(image->pe->bytes);
    image->owners = calloc(image->function_count, sizeof(*image->owners));
    uint32_t budget = MAX_FUNCTIONS;
    int result = image->owners ? index_methods(image, sections->methods, 0, &budget) : -ENOMEM;
    if (result == 0)
        result = index_components(image, &budget);
    if (result == 0)
        result = index_instances(image, sections->instances);
    if (result == 0 && sections->cold_parts.rva)
        result = index_cold_parts(image, read_table(image, sections->cold_parts));
    blob_pass_end(&pass);
    return result;
}

bool r2r_image_index(struct r2r_image *image)
{
    /* Half an index would pass the methods that it lacks off as funclets of their neighbours. */
    if (!image->is_indexed && build_index(image) < 0)
        r2r_image_done(image);
    image->is_indexed = true;
    return image->owners != NULL;
}

uint32_t r2r_image_find_body(struct r2r_image *image, uint32_t index, bool *ret_is_funclet)
{
    *ret_is_funclet = false;
    if (!r2r_image_index(image))
        return index;
    uint32_t body = index;
    while (body > 0 && index - body < MAX_FUNCLETS && image->owners[body].role == R2R_FUNCLET)
        body--;
    if (image->owners[body].role == R2R_FUNCLET)
        return index;
    *ret_is_funclet = body != index;
    return image->owners[body].role == R2R_COLD_PART ? image->owners[body].value : body;
}

uint32_t r2r_image_find_component(const struct r2r_image *image, uint32_t body)
{
    struct r2r_instance instance;
    if (!image->components)
        return R2R_NO_COMPONENT;
    if (image->owners[body].role == R2R_METHOD)
        return image->components[body];
    if (image->owners[body].role != R2R_INSTANCE ||
        !r2r_image_read_instance(image, image->owners[body].value, &instance))
        return R2R_NO_COMPONENT;
    if (!instance.assembly)
        return instance.owner.is_primitive ? image->core_library : R2R_NO_COMPONENT;
    /* From format 6.3 on, index 1 is the image's own manifest. */
    const bool counts_manifest = image->major_version > 6 || (image->major_version == 6 && image->minor_version >= 3);
    const uint32_t component = instance.assembly - 1 - counts_manifest;
    return component < r2r_image_component_count(image) ? component : R2R_NO_COMPONENT;
}

static bool find_debug_info_form(uint16_t major_version, enum debug_info_form *ret_form)
{
    *ret_form = DEBUG_INFO_IN_NIBBLES;
    if (major_version == VERSION_OF_10)
        *ret_form = DEBUG_INFO_OF_10;
    if (major_version == VERSION_OF_11)
        *ret_form = DEBUG_INFO_OF_11;
    return major_version <= VERSION_OF_10 || major_version == VERSION_OF_11;
}

bool r2r_image_find_il(struct r2r_image *image, uint32_t rva, uint32_t *ret_il_offset)
{
    uint32_t index;
    bool is_funclet;
    enum debug_info_form form;
    if (!r2r_image_find_function(image, rva, &index))
        return false;
    const uint32_t body = r2r_image_find_body(image, index, &is_funclet);
    if (!image->owners || !find_debug_info_form(image->major_version, &form))
        return false;
    for (uint32_t part = index; part > body; part--)
        if (image->owners[part].role != R2R_FUNCLET) /* in a cold part, offsets go on from the end of the hot one */
            return false;

    const struct cursor table = read_table(image, image->sections.debug_info);
    const struct sparse_array array = open_array(table);
    struct cursor in = find_in_block(find_block(&array, body), body);
    const uint64_t position = table.left - in.left;
    const uint32_t look_back = native_format_read(&in); /* to the same data, of an earlier method */
    if (look_back)
        in = cursor_at(table, position - look_back);
    const struct cursor bounds = cursor_split(&in, debug_info_read_sizes(&in, form).bounds);
    return debug_info_find(bounds, form, rva - r2r_image_function(image, body).begin, ret_il_offset);
}
