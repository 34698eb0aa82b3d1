#include "symbolizer/heap/type_text.h"

#include "symbolizer/names/type_name.h"

#define MAX_TEXT_BYTES (16 * KIB)

enum {
    MAX_DEPTH = 32,
    HANDLE_IS_DESCRIPTOR = 2, /* of a type that has no MethodTable */
    DESCRIPTOR_ARGUMENT = 16,
    SHORT_DESCRIPTOR_ARGUMENT = 8,
    ELEMENT_POINTER = 0x0f,
    ELEMENT_FUNCTION_POINTER = 0x1b,
};

/* Passed by value, so that a change holds for one subtree. */
struct writer {
    const struct type_reader *reader;
    struct text *name;
    struct text *assembly; /* NULL for a type that does not decide it */
    unsigned depth;
};

// NOLINTBEGIN(misc-no-recursion): types nest, to a depth that add_type() limits
static bool add_type(struct writer writer, uint64_t handle);

static bool add_pointer(struct writer writer, uint64_t descriptor)
{
    const struct target *target = writer.reader->target;
    const uint8_t element = (uint8_t)target_follow(target, descriptor, 0);
    const uint64_t argument =
        writer.reader->layout->has_short_pointer_types ? SHORT_DESCRIPTOR_ARGUMENT : DESCRIPTOR_ARGUMENT;
    if (element == ELEMENT_FUNCTION_POINTER)
        text_add(writer.name, "delegate");
    else if (element != ELEMENT_POINTER || !add_type(writer, target_follow(target, descriptor, argument)))
        return false;
    text_add_char(writer.name, '*');
    return true;
}

static bool add_array(struct writer writer, const struct managed_array *array)
{
    if (!add_type(writer, array->element))
        return false;
    text_add(writer.name, array->bounded_rank == 1 ? "[*" : "[");
    for (unsigned i = 1; i < array->bounded_rank; i++)
        text_add_char(writer.name, ',');
    text_add_char(writer.name, ']');
    return true;
}

static bool add_arguments(struct writer writer, const struct managed_type *type, bool is_box)
{
    unsigned count;
    const uint64_t arguments = type_find_arguments(writer.reader, type, &count);
    struct text *assembly = is_box ? writer.assembly : NULL;
    for (unsigned i = 0; i < count; i++) {
        text_add_char(writer.name, i == 0 ? '[' : ',');
        writer.assembly = i + 1 == count ? assembly : NULL;
        if (!add_type(writer, target_follow(writer.reader->target, arguments, sizeof(uint64_t) * i)))
            return false;
    }
    text_add_char(writer.name, ']');
    return count > 0;
}

static bool add_type(struct writer writer, uint64_t handle)
{
    struct managed_array array;
    struct managed_type type;
    if (++writer.depth > MAX_DEPTH || writer.name->length > MAX_TEXT_BYTES)
        return false;
    if (handle & HANDLE_IS_DESCRIPTOR)
        return add_pointer(writer, handle - HANDLE_IS_DESCRIPTOR);
    if (!type_read_any(writer.reader, handle, &type))
        return type_read_array(writer.reader, handle, &array) && add_array(writer, &array);

    const size_t start = writer.name->length;
    if (writer.assembly)
        text_clear(writer.assembly);
    return type_add_name(writer.reader, &type, writer.name, writer.assembly) &&
           (!type.instantiation || add_arguments(writer, &type, type_name_is_box(text_string(writer.name) + start)));
}
// NOLINTEND(misc-no-recursion)

bool type_text_add(const struct type_reader *reader, uint64_t handle, struct text *out)
{
    AUTO_TEXT struct text name = {0};
    AUTO_TEXT struct text assembly = {0};
    if (!add_type((struct writer){reader, &name, &assembly, 0}, handle) || name.failed)
        return false;
    if (assembly.length > 0 && !strchr(assembly.bytes, ']'))
        text_printf(out, "[%s] ", assembly.bytes);
    text_add(out, text_string(&name));
    return true;
}
