#include "symbolizer/assembly/signature.h"

#define MAX_TEXT_BYTES (16 * KIB)

enum element {
    ELEMENT_POINTER = 0x0f,
    ELEMENT_REFERENCE = 0x10,
    ELEMENT_VALUE_TYPE = 0x11,
    ELEMENT_CLASS = 0x12,
    ELEMENT_TYPE_PARAMETER = 0x13,
    ELEMENT_ARRAY = 0x14,
    ELEMENT_INSTANCE = 0x15,
    ELEMENT_FUNCTION_POINTER = 0x1b,
    ELEMENT_VECTOR = 0x1d,
    ELEMENT_METHOD_PARAMETER = 0x1e,
    ELEMENT_REQUIRED_MODIFIER = 0x1f,
    ELEMENT_OPTIONAL_MODIFIER = 0x20,
    ELEMENT_NATIVE_VALUE_TYPE = 0x3d,
    ELEMENT_OTHER_MODULE = 0x3f,
    ELEMENT_SENTINEL = 0x41,
    ELEMENT_PINNED = 0x45,
};

enum {
    CONVENTION_GENERIC = 0x10,
    SCOPE_TAG_TYPE_REF = 3,
};

static const char *const simple_types[] = {
    [0x01] = "void",   [0x02] = "bool",       [0x03] = "char",        [0x04] = "int8",           [0x05] = "uint8",
    [0x06] = "int16",  [0x07] = "uint16",     [0x08] = "int32",       [0x09] = "uint32",         [0x0a] = "int64",
    [0x0b] = "uint64", [0x0c] = "float32",    [0x0d] = "float64",     [0x0e] = "string",         [0x16] = "typedref",
    [0x1c] = "object", [0x18] = "native int", [0x19] = "native uint", [0x3e] = "System.__Canon",
};

/* Passed by value, so that a change holds for one subtree. */
struct printer {
    struct signature_scope scope;
    const struct metadata *metadata; /* NULL where tokens are another assembly's */
    struct cursor *in;
    struct text *out;
    unsigned depth;
};

void signature_add_type_part(const char *name_space, const char *name, struct text *out)
{
    const char *const pieces[] = {name_space, name_space[0] ? "." : "", name};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        for (const char *at = pieces[i]; *at;) {
            const size_t plain = strcspn(at, ",+&*[]\\");
            text_append(out, at, plain);
            at += plain;
            if (*at)
                text_printf(out, "\\%c", *at++);
        }
    }
}

uint32_t signature_enclosing_type(const struct metadata *metadata, enum metadata_table table, uint32_t row)
{
    if (table == TABLE_TYPE_REF) {
        const uint32_t scope = metadata_cell(metadata, table, row, TYPE_REF_SCOPE);
        return (scope & 3) == SCOPE_TAG_TYPE_REF ? scope >> 2 : 0;
    }
    const uint32_t nesting = metadata_search(metadata, TABLE_NESTED_CLASS, NESTED_CLASS_INNER, row);
    return metadata_cell(metadata, TABLE_NESTED_CLASS, nesting, NESTED_CLASS_INNER) == row
               ? metadata_cell(metadata, TABLE_NESTED_CLASS, nesting, NESTED_CLASS_OUTER)
               : 0;
}

bool signature_add_type_name(const struct metadata *metadata, enum metadata_table table, uint32_t row, struct text *out)
{
    uint32_t rows[SIGNATURE_MAX_NESTING];
    size_t depth = 0;
    for (; row; row = signature_enclosing_type(metadata, table, row)) {
        if (depth == COUNT_OF(rows))
            return false;
        rows[depth++] = row;
    }
    for (size_t level = depth; level-- > 0;) {
        const char *name_space = metadata_string(metadata, table, rows[level], TYPE_NAMESPACE);
        const char *name = metadata_string(metadata, table, rows[level], TYPE_NAME);
        if (!name_space || !name)
            return false;
        signature_add_type_part(name_space, name, out);
        text_add(out, level > 0 ? "+" : "");
    }
    return depth > 0;
}

static bool is_printing(struct printer printer)
{
    return printer.out && printer.out->length < MAX_TEXT_BYTES;
}

static void print(struct printer printer, const char *string)
{
    if (is_printing(printer))
        text_add(printer.out, string);
}

static void read_token(struct printer printer)
{
    const uint32_t coded = metadata_read_compressed(printer.in);
    const enum metadata_table table = coded & 1 ? TABLE_TYPE_REF : TABLE_TYPE_DEF;
    if (is_printing(printer) &&
        (!printer.metadata || coded & 2 || !signature_add_type_name(printer.metadata, table, coded >> 2, printer.out)))
        print(printer, "?");
}

static void skip_numbers(struct cursor *in)
{
    for (uint32_t count = metadata_read_compressed(in); count > 0 && !in->failed; count--)
        (void)metadata_read_compressed(in);
}

// NOLINTBEGIN(misc-no-recursion): types nest, to a depth that read_type() limits
static void read_type(struct printer printer);

static void read_types(struct printer printer, uint32_t count)
{
    for (uint32_t i = 0; i < count && !printer.in->failed; i++) {
        print(printer, i > 0 ? "," : "");
        read_type(printer);
    }
}

static void read_method(struct printer printer)
{
    if (cursor_u8(printer.in) & CONVENTION_GENERIC)
        (void)metadata_read_compressed(printer.in);
    const uint32_t count = metadata_read_compressed(printer.in);
    read_type((struct printer){.in = printer.in, .depth = printer.depth}); /* the result */
    print(printer, "(");
    read_types(printer, count);
    print(printer, ")");
}

static void read_composite(struct printer printer, enum element element)
{
    struct cursor *in = printer.in;
    switch (element) {
    case ELEMENT_POINTER:
    case ELEMENT_REFERENCE:
        read_type(printer);
        print(printer, element == ELEMENT_POINTER ? "*" : "&");
        break;
    case ELEMENT_VECTOR:
        read_type(printer);
        print(printer, "[]");
        break;
    case ELEMENT_ARRAY:
        read_type(printer);
        print(printer, "[...]");
        (void)metadata_read_compressed(in); /* rank */
        skip_numbers(in);                   /* sizes */
        skip_numbers(in);                   /* lower bounds */
        break;
    case ELEMENT_VALUE_TYPE:
    case ELEMENT_CLASS:
        read_token(printer);
        break;
    case ELEMENT_TYPE_PARAMETER:
    case ELEMENT_METHOD_PARAMETER: {
        const uint32_t number = metadata_read_compressed(in);
        if (is_printing(printer))
            text_printf(printer.out, "%s%u", element == ELEMENT_TYPE_PARAMETER ? "!" : "!!", number);
        break;
    }
    case ELEMENT_INSTANCE:
        read_type(printer);
        print(printer, "[");
        read_types(printer, metadata_read_compressed(in));
        print(printer, "]");
        break;
    case ELEMENT_FUNCTION_POINTER:
        print(printer, "method *");
        read_method(printer);
        break;
    case ELEMENT_OTHER_MODULE:
        printer.metadata = metadata_read_compressed(in) == printer.scope.index ? printer.scope.metadata : NULL;
        read_type(printer);
        break;
    case ELEMENT_REQUIRED_MODIFIER:
    case ELEMENT_OPTIONAL_MODIFIER:
        (void)metadata_read_compressed(in);
        /* fall through */
    case ELEMENT_NATIVE_VALUE_TYPE:
    case ELEMENT_SENTINEL:
    case ELEMENT_PINNED:
        read_type(printer);
        break;
    default:
        *in = cursor_failed();
    }
}

static void read_type(struct printer printer)
{
    const uint8_t element = cursor_u8(printer.in);
    if (++printer.depth > SIGNATURE_MAX_NESTING)
        *printer.in = cursor_failed();
    else if (element < COUNT_OF(simple_types) && simple_types[element])
        print(printer, simple_types[element]);
    else
        read_composite(printer, element);
}
// NOLINTEND(misc-no-recursion)

void signature_read_type(struct signature_scope scope, struct cursor *in, struct text *out)
{
    read_type((struct printer){scope, scope.metadata, in, .out = out});
}

void signature_read_type_list(struct signature_scope scope, struct cursor *in, struct text *out)
{
    read_types((struct printer){scope, scope.metadata, in, .out = out}, metadata_read_compressed(in));
}

struct signature_owner signature_find_owner(struct cursor type)
{
    struct signature_owner owner = {0};
    uint8_t element = cursor_u8(&type);
    while (element == ELEMENT_OTHER_MODULE || element == ELEMENT_INSTANCE) {
        if (element == ELEMENT_OTHER_MODULE)
            owner.index = metadata_read_compressed(&type);
        element = cursor_u8(&type);
    }
    const uint32_t coded = metadata_read_compressed(&type);
    owner.row = (element == ELEMENT_CLASS || element == ELEMENT_VALUE_TYPE) && (coded & 3) == 0 ? coded >> 2 : 0;
    owner.is_primitive = element < COUNT_OF(simple_types) && simple_types[element];
    return owner;
}

void signature_add_parameters(const struct metadata *metadata, struct cursor signature, struct text *out)
{
    read_method((struct printer){.metadata = metadata, .in = &signature, .out = out});
}
