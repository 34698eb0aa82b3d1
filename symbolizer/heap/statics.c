#include "symbolizer/heap/statics.h"

#include "symbolizer/assembly/signature.h"

enum {
    MAP_TABLE = 8,
    MAP_ENTRY_FLAGS = 7,
    FIELD_BYTES = 16,
    FIELD_ROW_WORD = 8,
    FIELD_OFFSET_WORD = 12,
    FIELD_ROW_MASK = 0xffffff,
    FIELD_OFFSET_MASK = 0x7ffffff,
    FIELD_IS_LITERAL = 0x40,
    /* Since .NET 9 these three words come before a type's auxiliary data: its objects, its numbers, and the type. */
    TYPE_STATICS_BYTES = 24,
    TYPE_STATICS_OWNER = 16,
    STATICS_ARE_UNINITIALISED = 1,
    MODULE_STATICS_OBJECTS = 32,
    MAX_TYPES = 65536,
    MAX_FIELDS = 256,
};

static const struct metadata *find_metadata(const struct type_reader *reader, uint64_t module)
{
    const struct loaded_assembly *loaded = loaded_assemblies_get(reader->assemblies, module);
    return loaded && loaded->assembly ? &loaded->assembly->metadata : NULL;
}

static uint32_t find_type_row(const struct metadata *metadata, const char *name)
{
    AUTO_TEXT struct text whole = {0};
    for (uint32_t row = 1; row <= MIN(metadata->tables[TABLE_TYPE_DEF].row_count, MAX_TYPES); row++) {
        const char *last_part = metadata_string(metadata, TABLE_TYPE_DEF, row, TYPE_NAME);
        text_clear(&whole);
        if (last_part && string_ends_with(name, last_part) &&
            signature_add_type_name(metadata, TABLE_TYPE_DEF, row, &whole) && strcmp(text_string(&whole), name) == 0)
            return row;
    }
    return 0;
}

bool statics_find_type(const struct type_reader *reader, uint64_t module, const char *name,
                       struct managed_type *ret_type)
{
    const struct metadata *metadata = reader->layout->module_types ? find_metadata(reader, module) : NULL;
    const uint32_t row = metadata ? find_type_row(metadata, name) : 0;
    if (!row)
        return false;
    const uint64_t table = target_follow(reader->target, module, reader->layout->module_types + (uint64_t)MAP_TABLE);
    const uint64_t entry = target_follow(reader->target, table, sizeof(uint64_t) * row);
    return type_read(reader, entry & ~(uint64_t)MAP_ENTRY_FLAGS, ret_type) && ret_type->row == row &&
           ret_type->module == module;
}

/* Among the type's static objects, or -1. A class lists all of its own fields but the constants. */
static int64_t find_offset(const struct type_reader *reader, const struct managed_type *type, const char *name)
{
    const struct metadata *metadata = find_metadata(reader, type->module);
    if (!metadata)
        return -1;
    const uint32_t first = metadata_cell(metadata, TABLE_TYPE_DEF, type->row, TYPE_DEF_FIRST_FIELD);
    const uint32_t next = metadata_cell(metadata, TABLE_TYPE_DEF, type->row + 1, TYPE_DEF_FIRST_FIELD);
    const uint32_t end = next ? next : metadata->tables[TABLE_FIELD].row_count + 1;
    uint32_t wanted = 0;
    size_t count = 0;
    for (uint32_t row = first; row < end && end - first <= MAX_FIELDS; row++) {
        const char *own = metadata_string(metadata, TABLE_FIELD, row, FIELD_NAME);
        wanted = own && strcmp(own, name) == 0 ? row : wanted;
        count += !(metadata_cell(metadata, TABLE_FIELD, row, FIELD_FLAGS) & FIELD_IS_LITERAL);
    }
    uint8_t bytes[MAX_FIELDS * FIELD_BYTES];
    const uint64_t list = target_follow(reader->target, type->class, reader->layout->class_fields);
    for (struct cursor in = target_read_up_to(reader->target, list, bytes, count * FIELD_BYTES);
         wanted && in.left >= FIELD_BYTES; cursor_skip(&in, FIELD_BYTES))
        if ((cursor_field(in, FIELD_ROW_WORD, 4) & FIELD_ROW_MASK) == wanted)
            return (int64_t)(cursor_field(in, FIELD_OFFSET_WORD, 4) & FIELD_OFFSET_MASK);
    return -1;
}

static uint64_t find_objects(const struct type_reader *reader, const struct managed_type *type)
{
    const struct target *target = reader->target;
    const struct clr_layout *layout = reader->layout;
    if (layout->module_statics)
        return target_follow(target, target_follow(target, type->module, layout->module_statics),
                             MODULE_STATICS_OBJECTS);
    const uint64_t statics = target_follow(target, type->address, layout->type_auxiliary) - TYPE_STATICS_BYTES;
    return target_follow(target, statics, TYPE_STATICS_OWNER) == type->address
               ? target_follow(target, statics, 0) & ~(uint64_t)STATICS_ARE_UNINITIALISED
               : 0;
}

uint64_t statics_read_object(const struct type_reader *reader, const struct managed_type *type, const char *name)
{
    const int64_t offset = find_offset(reader, type, name);
    return offset < 0 ? 0 : target_follow(reader->target, find_objects(reader, type), (uint64_t)offset);
}
