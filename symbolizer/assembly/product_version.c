#include "symbolizer/assembly/product_version.h"

/* Coded indexes, from ECMA-335, II.24.2.6. */
enum {
    OWNER_IS_ASSEMBLY = 1 << 5 | 14,
    TAG_BITS = 3,
    TAG_MASK = (1 << TAG_BITS) - 1,
    CONSTRUCTOR_TAG_MEMBER_REF = 3,
    PARENT_TAG_TYPE_REF = 1,
    MAX_ATTRIBUTES = 4096,
};

static bool is_informational_version(const struct metadata *metadata, uint32_t row)
{
    const uint32_t constructor = metadata_cell(metadata, TABLE_ATTRIBUTE, row, ATTRIBUTE_CONSTRUCTOR);
    const uint32_t type = metadata_cell(metadata, TABLE_MEMBER_REF, constructor >> TAG_BITS, MEMBER_REF_PARENT);
    if ((constructor & TAG_MASK) != CONSTRUCTOR_TAG_MEMBER_REF || (type & TAG_MASK) != PARENT_TAG_TYPE_REF)
        return false;
    const char *name = metadata_string(metadata, TABLE_TYPE_REF, type >> TAG_BITS, TYPE_NAME);
    return name && strcmp(name, "AssemblyInformationalVersionAttribute") == 0;
}

void product_version_add(const struct metadata *metadata, struct text *out)
{
    const uint32_t last = metadata_search(metadata, TABLE_ATTRIBUTE, ATTRIBUTE_OWNER, OWNER_IS_ASSEMBLY);
    for (uint32_t row = last; last - row < MAX_ATTRIBUTES; row--) {
        if (metadata_cell(metadata, TABLE_ATTRIBUTE, row, ATTRIBUTE_OWNER) != OWNER_IS_ASSEMBLY)
            return;
        if (!is_informational_version(metadata, row))
            continue;
        struct cursor arguments = cursor_at(metadata_blob(metadata, TABLE_ATTRIBUTE, row, ATTRIBUTE_ARGUMENTS), 2);
        const struct cursor version = cursor_split(&arguments, metadata_read_compressed(&arguments));
        if (version.left > 0)
            text_append(out, version.at, version.left);
        return;
    }
}
