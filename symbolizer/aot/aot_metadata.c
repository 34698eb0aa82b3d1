#include "symbolizer/aot/aot_metadata.h"

#include <errno.h>

#include "symbolizer/assembly/native_format.h"
#include "symbolizer/assembly/signature.h"
#include "symbolizer/names/display_name.h"

#define MAGIC 0xdeaddffdU

enum record_kind {
    RECORD_NAMESPACE = 0x2f,
    RECORD_NAMESPACE_REFERENCE = 0x30,
    RECORD_ASSEMBLY = 0x38,
    RECORD_ASSEMBLY_REFERENCE = 0x39,
    RECORD_TYPE = 0x3a,
    RECORD_INSTANTIATION = 0x3c,
    RECORD_TYPE_REFERENCE = 0x3d,
    RECORD_TYPE_SPECIFICATION = 0x3e,
};

struct handle {
    uint32_t kind, offset;
};

static struct cursor open_record(const struct aot_metadata *metadata, uint32_t offset)
{
    return cursor_at(metadata->bytes, offset);
}

static void skip_numbers(struct cursor *in, uint32_t count)
{
    for (; count > 0 && !in->failed; count--)
        (void)native_format_read(in);
}

/* Of a field that can refer to several kinds of record. */
static struct handle read_handle(const struct aot_metadata *metadata, struct cursor *in)
{
    const uint32_t value = native_format_read(in);
    return (struct handle){value & ((1U << metadata->kind_bits) - 1), value >> metadata->kind_bits};
}

static uint32_t find_root_namespace(const struct aot_metadata *metadata, uint32_t assembly)
{
    struct cursor in = open_record(metadata, assembly);
    skip_numbers(&in, 7);                      /* flags, name, hash algorithm, version */
    cursor_skip(&in, native_format_read(&in)); /* public key */
    skip_numbers(&in, 1);                      /* culture */
    return native_format_read(&in);
}

int aot_metadata_init(struct aot_metadata *metadata, struct cursor bytes)
{
    *metadata = (struct aot_metadata){bytes, 0};
    if (cursor_u32(&bytes) != MAGIC || native_format_read(&bytes) == 0)
        return -EBADMSG;
    /* Versions differ in the number of bits. The parent of a root namespace is its assembly, which tells. */
    const uint32_t assembly = native_format_read(&bytes);
    for (metadata->kind_bits = 8; metadata->kind_bits >= 7; metadata->kind_bits--) {
        struct cursor in = open_record(metadata, find_root_namespace(metadata, assembly));
        const struct handle parent = read_handle(metadata, &in);
        if (parent.kind == RECORD_ASSEMBLY && parent.offset == assembly)
            return 0;
    }
    return -ENOTSUP;
}

static bool add_string(const struct aot_metadata *metadata, uint32_t offset, struct text *out)
{
    struct cursor in = open_record(metadata, offset);
    const struct cursor string = cursor_split(&in, offset ? native_format_read(&in) : 0);
    if (string.failed || string.left > METADATA_MAX_STRING_BYTES)
        return false;
    text_append(out, string.at, string.left);
    return true;
}

/* One level of a type's full name. */
struct level {
    struct handle parent; /* none for an assembly */
    uint32_t name;        /* 0 for a level that adds nothing */
    bool is_type;
};

static bool read_level(const struct aot_metadata *metadata, struct handle handle, struct level *ret_level)
{
    struct cursor in = open_record(metadata, handle.offset);
    struct level level = {.is_type = handle.kind == RECORD_TYPE || handle.kind == RECORD_TYPE_REFERENCE};
    switch (handle.kind) {
    case RECORD_ASSEMBLY:
    case RECORD_ASSEMBLY_REFERENCE:
        skip_numbers(&in, 1); /* flags */
        level.name = native_format_read(&in);
        break;
    case RECORD_NAMESPACE:
    case RECORD_NAMESPACE_REFERENCE:
    case RECORD_TYPE_REFERENCE:
        level.parent = read_handle(metadata, &in);
        level.name = native_format_read(&in);
        break;
    case RECORD_INSTANTIATION:
    case RECORD_TYPE_SPECIFICATION:
        level.parent = read_handle(metadata, &in);
        break;
    case RECORD_TYPE: {
        skip_numbers(&in, 2); /* flags, base type */
        level.parent = (struct handle){RECORD_NAMESPACE, native_format_read(&in)};
        level.name = native_format_read(&in);
        skip_numbers(&in, 2); /* size, packing */
        const uint32_t outer = native_format_read(&in);
        level.parent = outer ? (struct handle){RECORD_TYPE, outer} : level.parent;
        break;
    }
    default:
        return false;
    }
    *ret_level = level;
    return !in.failed;
}

bool aot_metadata_add_type(const struct aot_metadata *metadata, uint32_t token, struct text *assembly,
                           struct text *type)
{
    const unsigned offset_bits = 32 - metadata->kind_bits;
    struct handle handle = {token >> offset_bits, token & ((1U << offset_bits) - 1)};
    struct level levels[SIGNATURE_MAX_NESTING];
    size_t depth = 0;
    for (bool is_assembly = false; !is_assembly; handle = levels[depth++].parent) {
        is_assembly = handle.kind == RECORD_ASSEMBLY || handle.kind == RECORD_ASSEMBLY_REFERENCE;
        if (depth == COUNT_OF(levels) || !read_level(metadata, handle, &levels[depth]))
            return false;
    }
    if (!add_string(metadata, levels[--depth].name, assembly))
        return false;
    AUTO_TEXT struct text part = {0};
    bool is_in_type = false;
    while (depth-- > 0) {
        text_clear(&part);
        if (!add_string(metadata, levels[depth].name, &part))
            return false;
        if (part.length > 0 && type->length > 0)
            text_add_char(type, is_in_type ? '+' : '.');
        signature_add_type_part("", text_string(&part), type);
        is_in_type |= levels[depth].is_type;
    }
    return is_in_type;
}

bool aot_metadata_name_method(const struct aot_metadata *metadata, uint32_t type_token, uint32_t name_offset,
                              struct frame_name *name)
{
    AUTO_TEXT struct text assembly = {0};
    AUTO_TEXT struct text type = {0};
    AUTO_TEXT struct text method = {0};
    if (!aot_metadata_add_type(metadata, type_token, &assembly, &type) || !add_string(metadata, name_offset, &method) ||
        method.length == 0)
        return false;
    display_name_set_method(name, text_string(&assembly), text_string(&type), text_string(&method));
    return true;
}

uint32_t aot_metadata_method_name(const struct aot_metadata *metadata, uint32_t method)
{
    struct cursor in = open_record(metadata, method);
    skip_numbers(&in, 2); /* two kinds of flags */
    return native_format_read(&in);
}

struct member_visit {
    const struct aot_metadata *metadata;
    aot_member_visitor_fn *visit;
    void *context;
    size_t steps_left; /* records could refer to each other in a circle */
    uint32_t type_token;
};

typedef int item_visitor_fn(struct member_visit *visit, uint32_t offset, unsigned depth);

// NOLINTBEGIN(misc-no-recursion): namespaces and types nest, to a depth that visit_list() limits
/* `visit_item` may be NULL. */
static int visit_list(struct member_visit *visit, struct cursor *in, item_visitor_fn *visit_item, unsigned depth)
{
    int result = 0;
    for (uint32_t count = native_format_read(in); count > 0 && result == 0; count--) {
        const uint32_t offset = native_format_read(in);
        if (in->failed || depth > SIGNATURE_MAX_NESTING || visit->steps_left-- == 0)
            return -EBADMSG;
        result = visit_item ? visit_item(visit, offset, depth + 1) : 0;
    }
    return result;
}

static int visit_method(struct member_visit *visit, uint32_t offset, unsigned depth)
{
    (void)depth;
    return visit->visit(visit->context, offset, visit->type_token);
}

static int visit_type(struct member_visit *visit, uint32_t offset, unsigned depth)
{
    struct cursor in = open_record(visit->metadata, offset);
    skip_numbers(&in, 7); /* as far as the outer type */
    const int result = visit_list(visit, &in, visit_type, depth);
    visit->type_token = (uint32_t)RECORD_TYPE << (32 - visit->metadata->kind_bits) | offset;
    return result == 0 ? visit_list(visit, &in, visit_method, depth) : result;
}

static int visit_namespace(struct member_visit *visit, uint32_t offset, unsigned depth)
{
    struct cursor in = open_record(visit->metadata, offset);
    skip_numbers(&in, 2); /* parent, name */
    int result = visit_list(visit, &in, visit_type, depth);
    if (result == 0)
        result = visit_list(visit, &in, NULL, depth); /* forwarded types */
    return result == 0 ? visit_list(visit, &in, visit_namespace, depth) : result;
}

static int visit_assembly(struct member_visit *visit, uint32_t offset, unsigned depth)
{
    return visit_namespace(visit, find_root_namespace(visit->metadata, offset), depth);
}
// NOLINTEND(misc-no-recursion)

int aot_metadata_visit_members(const struct aot_metadata *metadata, aot_member_visitor_fn *visit, void *context)
{
    struct member_visit members = {metadata, visit, context, .steps_left = metadata->bytes.left};
    struct cursor in = open_record(metadata, sizeof(uint32_t)); /* behind the magic number */
    return visit_list(&members, &in, visit_assembly, 0);
}
