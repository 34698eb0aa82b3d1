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

static uint32_t find_listed(const struct aot_methods *tables, struct aot_instance instance, uint64_t type)
{
    return (uint32_t)hash_map_number(&tables->token_by_type, type - instance.load_bias);
}

uint32_t aot_types_find_token(const struct aot_methods *tables, struct aot_instance instance, uint64_t type)
{
    uint8_t bytes[TYPE_HEADER_BYTES];
    const struct cursor header = target_read_up_to(instance.target, type, bytes, sizeof(bytes));
    if (!(cursor_field(header, 0, 4) & FLAG_IS_GENERIC))
        return find_listed(tables, instance, type);

    /* Optional fields follow the slots and the interfaces, each a distance of 32 bits. Which are there differs by type
     * and version, but only one leads to a generic definition. */
    uint64_t field = type + TYPE_HEADER_BYTES +
                     8 * (cursor_field(header, TYPE_SLOT_COUNT, 2) + cursor_field(header, TYPE_INTERFACE_COUNT, 2));
    int32_t distances[MAX_OPTIONAL_FIELDS];
    struct cursor in = target_read_up_to(instance.target, field, distances, sizeof(distances));
    for (; in.left >= sizeof(distances[0]); field += sizeof(distances[0])) {
        const uint64_t candidate = field + (uint64_t)(int64_t)(int32_t)cursor_u32(&in);
        const uint32_t token = find_listed(tables, instance, candidate);
        if (token && (target_follow(instance.target, candidate, 0) & KIND_MASK) == KIND_DEFINITION)
            return token;
    }
    return 0;
}

static bool is_vector(struct aot_instance instance, uint64_t type)
{
    return (target_follow(instance.target, type, 0) >> ELEMENT_SHIFT & ELEMENT_MASK) == ELEMENT_VECTOR;
}

void aot_types_add_name(const struct aot_methods *tables, struct aot_instance instance, uint64_t type, struct text *out)
{
    unsigned nesting = 0;
    for (; nesting < MAX_ARRAY_NESTING && is_vector(instance, type); nesting++)
        type = target_follow(instance.target, type, TYPE_RELATED);
    const uint32_t token = aot_types_find_token(tables, instance, type);
    AUTO_TEXT struct text assembly = {0};
    AUTO_TEXT struct text name = {0};
    if (!token || !aot_metadata_add_type(&tables->metadata, token, &assembly, &name))
        return;
    text_add(out, text_string(&name));
    for (; nesting > 0; nesting--)
        text_add(out, "[]");
}
