#include "symbolizer/aot/aot_types.h"

enum {
    TYPE_RELATED = 8,
    TYPE_SLOT_COUNT = 16,
    TYPE_INTERFACE_COUNT = 18,
    TYPE_HEADER_BYTES = 24,
    MAX_OPTIONAL_FIELDS = 8,
    MAX_ARRAY_NESTING = 16,

    FLAG_IS_GENERIC = 0x02000000,
    KIND_MASK = 0x30000,
    KIND_DEFINITION = 0x30000,
    ELEMENT_SHIFT = 26,
    ELEMENT_MASK = 31,
    ELEMENT_VECTOR = 0x18,
};

struct lookup {
    const struct aot_methods *tables;
    const struct target *target;
    uint64_t load_bias;
};

static uint32_t find_token(const struct lookup *lookup, uint64_t type)
{
    return (uint32_t)hash_map_number(&lookup->tables->token_by_type, type - lookup->load_bias);
}

/* Optional fields follow the slots and the interfaces, each a distance of 32 bits. Which are there differs by type and
 * version, but only one leads to a generic definition. */
static uint32_t find_definition(const struct lookup *lookup, uint64_t type, struct cursor header)
{
    uint64_t field = type + TYPE_HEADER_BYTES +
                     8 * (cursor_field(header, TYPE_SLOT_COUNT, 2) + cursor_field(header, TYPE_INTERFACE_COUNT, 2));
    int32_t distances[MAX_OPTIONAL_FIELDS];
    struct cursor in = target_read_up_to(lookup->target, field, distances, sizeof(distances));
    for (; in.left >= sizeof(distances[0]); field += sizeof(distances[0])) {
        const uint64_t candidate = field + (uint64_t)(int64_t)(int32_t)cursor_u32(&in);
        const uint32_t token = find_token(lookup, candidate);
        if (token && (target_follow(lookup->target, candidate, 0) & KIND_MASK) == KIND_DEFINITION)
            return token;
    }
    return 0;
}

void aot_types_add_name(struct aot_image *image, const struct target *target, uint64_t load_bias, uint64_t type,
                        struct text *out)
{
    const struct lookup lookup = {aot_image_tables(image), target, load_bias};
    uint8_t bytes[TYPE_HEADER_BYTES];
    struct cursor header = target_read_up_to(target, type, bytes, sizeof(bytes));
    unsigned nesting = 0;
    for (;
         nesting < MAX_ARRAY_NESTING && (cursor_field(header, 0, 4) >> ELEMENT_SHIFT & ELEMENT_MASK) == ELEMENT_VECTOR;
         nesting++) {
        type = cursor_field(header, TYPE_RELATED, 8);
        header = target_read_up_to(target, type, bytes, sizeof(bytes));
    }
    const bool is_generic = cursor_field(header, 0, 4) & FLAG_IS_GENERIC;
    const uint32_t token = is_generic ? find_definition(&lookup, type, header) : find_token(&lookup, type);
    AUTO_TEXT struct text assembly = {0};
    AUTO_TEXT struct text name = {0};
    if (!token || !aot_metadata_add_type(&lookup.tables->metadata, token, &assembly, &name))
        return;
    text_add(out, text_string(&name));
    for (; nesting > 0; nesting--)
        text_add(out, "[]");
}
