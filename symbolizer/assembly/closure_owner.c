#include "symbolizer/assembly/closure_owner.h"

#include "symbolizer/assembly/signature.h"
#include "symbolizer/names/generated_names.h"

#define LOAD_FUNCTION "\xfe\x06"
#define NO_POSITION (-1)

enum {
    MAX_SIBLINGS = 16,
    MAX_METHODS = 4096,
    MAX_NESTED_TYPES = 65536,
    MAX_SEARCHED_BYTES = 1 << 20,
    MAX_LOOKUPS = 4096,
    HEADER_KIND_MASK = 3,
    HEADER_IS_TINY = 2,
    FAT_HEADER_BYTES = 12,
    PARENT_TAG_BITS = 3,
    PARENT_TAG_TYPE_SPEC = 4,
    TOKEN_ROW_BITS = 24,
};

static const char *string_or_empty(const struct metadata *metadata, enum metadata_table table, uint32_t row,
                                   unsigned column)
{
    const char *string = metadata_string(metadata, table, row, column);
    return string ? string : "";
}

static const char *name_of_type(const struct metadata *metadata, uint32_t row)
{
    return string_or_empty(metadata, TABLE_TYPE_DEF, row, TYPE_NAME);
}

static const char *name_of_method(const struct metadata *metadata, uint32_t row)
{
    return string_or_empty(metadata, TABLE_METHOD_DEF, row, METHOD_DEF_NAME);
}

static struct metadata_rows methods_of(const struct metadata *metadata, uint32_t type)
{
    struct metadata_rows rows = metadata_members(metadata, type, TABLE_METHOD_DEF);
    rows.end = MIN(rows.end, rows.first + MAX_METHODS);
    return rows;
}

/* The 4 of `PREFIX4-0`. */
static long position_after(const char *name, const char *prefix, char separator)
{
    const char *digits = string_after(name, prefix);
    char *end = NULL;
    const long position = digits && is_digit(digits[0]) ? strtol(digits, &end, 10) : NO_POSITION;
    return end && *end == separator ? position : NO_POSITION;
}

/* The closure of an outer block may have no lambda of its own. Those of one method are neighbours. */
static bool find_csharp_owner(const struct metadata *metadata, uint32_t closure, struct text *out)
{
    const long position = position_after(name_of_type(metadata, closure), CSHARP_CLOSURE, '_');
    const uint32_t outer = position == NO_POSITION ? 0 : signature_enclosing_type(metadata, TABLE_TYPE_DEF, closure);
    for (uint32_t row = closure - MIN(closure, MAX_SIBLINGS); outer && row <= closure + MAX_SIBLINGS; row++) {
        if (position_after(name_of_type(metadata, row), CSHARP_CLOSURE, '_') != position ||
            signature_enclosing_type(metadata, TABLE_TYPE_DEF, row) != outer)
            continue;
        for (struct metadata_rows methods = methods_of(metadata, row); methods.first < methods.end; methods.first++)
            if (generated_names_add_owner(name_of_method(metadata, methods.first), out))
                return true;
    }
    return false;
}

/* The position of a lambda's method is in its own name, or in that of its closure. */
static long position_of_lambda(const struct metadata *metadata, uint32_t type, const char *lambda)
{
    const long own = position_after(lambda, BASIC_LAMBDA, '-');
    return own != NO_POSITION ? own : position_after(name_of_type(metadata, type), BASIC_CLOSURE, '-');
}

static long position_of_token(const struct metadata *metadata, uint32_t token)
{
    uint32_t table = token >> TOKEN_ROW_BITS;
    uint32_t row = token & ((1U << TOKEN_ROW_BITS) - 1);
    if (table == TABLE_METHOD_SPEC) {
        const uint32_t generic = metadata_cell(metadata, TABLE_METHOD_SPEC, row, METHOD_SPEC_METHOD);
        table = generic & 1 ? TABLE_MEMBER_REF : TABLE_METHOD_DEF;
        row = generic >> 1;
    }
    if (table == TABLE_METHOD_DEF)
        return position_of_lambda(metadata, metadata_search(metadata, TABLE_TYPE_DEF, TYPE_DEF_FIRST_METHOD, row),
                                  name_of_method(metadata, row));
    const uint32_t parent = metadata_cell(metadata, TABLE_MEMBER_REF, row, MEMBER_REF_PARENT);
    if (table != TABLE_MEMBER_REF || parent % (1U << PARENT_TAG_BITS) != PARENT_TAG_TYPE_SPEC)
        return NO_POSITION;
    const struct cursor type = metadata_blob(metadata, TABLE_TYPE_SPEC, parent >> PARENT_TAG_BITS, TYPE_SPEC_SIGNATURE);
    return position_of_lambda(metadata, signature_find_owner(type).row,
                              string_or_empty(metadata, TABLE_MEMBER_REF, row, MEMBER_REF_NAME));
}

static struct cursor read_il(const struct metadata *metadata, uint32_t method, size_t limit)
{
    const uint64_t rva = metadata_cell(metadata, TABLE_METHOD_DEF, method, METHOD_DEF_RVA);
    const struct cursor header = rva ? pe_image_read(metadata->image, rva, FAT_HEADER_BYTES) : cursor_failed();
    const uint64_t first = cursor_field(header, 0, 1);
    if (header.failed)
        return header;
    return (first & HEADER_KIND_MASK) == HEADER_IS_TINY
               ? pe_image_read(metadata->image, rva + 1, MIN(first >> 2, limit))
               : pe_image_read(metadata->image, rva + FAT_HEADER_BYTES, MIN(cursor_field(header, 4, 4), limit));
}

/* The method of `outer` whose IL takes the address of a lambda with that position. */
static const char *find_by_il(const struct metadata *metadata, uint32_t outer, long position)
{
    size_t bytes_left = MAX_SEARCHED_BYTES;
    unsigned lookups = 0;
    for (struct metadata_rows methods = methods_of(metadata, outer); methods.first < methods.end; methods.first++) {
        const char *name = name_of_method(metadata, methods.first);
        struct cursor il =
            string_after(name, BASIC_LAMBDA) ? cursor_failed() : read_il(metadata, methods.first, bytes_left);
        bytes_left -= il.left;
        while (!(il = cursor_after(il, LOAD_FUNCTION, strlen(LOAD_FUNCTION))).failed && lookups++ < MAX_LOOKUPS)
            if (position_of_token(metadata, (uint32_t)cursor_field(il, 0, 4)) == position)
                return name;
    }
    return NULL;
}

/* The code of an async method or an iterator is in its state machine, whose name has both its position and its name. */
static const char *find_by_state_machine(const struct metadata *metadata, uint32_t outer, long position)
{
    for (uint32_t i = 1; i <= MIN(metadata->tables[TABLE_NESTED_CLASS].row_count, MAX_NESTED_TYPES); i++) {
        if (metadata_cell(metadata, TABLE_NESTED_CLASS, i, NESTED_CLASS_OUTER) != outer)
            continue;
        const char *name = name_of_type(metadata, metadata_cell(metadata, TABLE_NESTED_CLASS, i, NESTED_CLASS_INNER));
        if (position_after(name, BASIC_STATE_MACHINE, '_') == position)
            return strchr(name + strlen(BASIC_STATE_MACHINE), '_') + 1;
    }
    return NULL;
}

static bool find_basic_owner(const struct metadata *metadata, uint32_t type, const char *method, struct text *out)
{
    const char *lambda = string_after(name_of_type(metadata, type), BASIC_STATE_MACHINE "_"); /* an async one */
    if (lambda)
        type = signature_enclosing_type(metadata, TABLE_TYPE_DEF, type);
    else
        lambda = method ? method : "";
    const long position = position_of_lambda(metadata, type, lambda);
    if (position == NO_POSITION)
        return false;
    for (unsigned depth = 0; depth < SIGNATURE_MAX_NESTING && string_after(name_of_type(metadata, type), BASIC_CLOSURE);
         depth++)
        type = signature_enclosing_type(metadata, TABLE_TYPE_DEF, type);
    const char *name = find_by_il(metadata, type, position);
    name = name ? name : find_by_state_machine(metadata, type, position);
    if (name)
        text_append(out, name, strcspn(name, "`"));
    return name != NULL;
}

static size_t find_generated_levels(const char *type)
{
    static const char *const starts[] = {"+" CSHARP_CLOSURE, "+" BASIC_CLOSURE, "+" BASIC_STATE_MACHINE};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strstr(type, starts[i]))
            return (size_t)(strstr(type, starts[i]) - type);
    return strlen(type);
}

bool closure_owner_add_type(const struct metadata *metadata, uint32_t row, const char *method, struct text *out)
{
    AUTO_TEXT struct text owner = {0};
    AUTO_TEXT struct text type = {0};
    /* The methods of C#'s closures say whose they are. */
    if (!find_basic_owner(metadata, row, method, &owner) && (method || !find_csharp_owner(metadata, row, &owner)))
        return signature_add_type_name(metadata, TABLE_TYPE_DEF, row, out);
    if (!signature_add_type_name(metadata, TABLE_TYPE_DEF, row, &type))
        return false;
    const size_t written = find_generated_levels(text_string(&type));
    text_append(out, text_string(&type), written);
    text_add(out, "+<");
    signature_add_type_part("", text_string(&owner), out);
    text_printf(out, ">%s", text_string(&type) + written);
    return true;
}
