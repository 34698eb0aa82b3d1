#include "symbolizer/heap/statics.h"

#include "symbolizer/assembly/signature.h"
#include "symbolizer/clr/method_desc.h"

enum {
    MAP_TABLE = 8,
    MAP_ENTRY_FLAGS = 7,
    FIELD_BYTES = 16,
    FIELD_ROW_WORD = 8,
    FIELD_OFFSET_WORD = 12,
    FIELD_ROW_MASK = 0xffffff,
    FIELD_OFFSET_MASK = 0x7ffffff,
    FIELD_IS_STATIC = 0x10,
    FIELD_IS_LITERAL = 0x40,
    FIELD_PLACE_SHIFT = 24, /* static, thread-static, in the image */
    FIELD_PLACE_MASK = 7,
    PLACE_STATIC = 1,
    FIELD_ELEMENT_SHIFT = 27,
    ELEMENT_VALUE_TYPE = 0x11,
    ELEMENT_CLASS = 0x12,
    /* Since .NET 9 these three words come before a type's auxiliary data: its objects, its numbers, and the type. */
    TYPE_STATICS_BYTES = 24,
    TYPE_STATICS_OWNER = 16,
    STATICS_ARE_UNINITIALISED = 1,
    /* Before that a module has one block for most of its types, and a table for the others. */
    MODULE_STATICS_TABLE = 8,
    MODULE_STATICS_COUNT = 16,
    MODULE_STATICS_OBJECTS = 32,
    TABLE_ENTRY_BYTES = 16,
    FLAGS_STATICS_KIND = 6,
    STATICS_ARE_GENERIC = 4,
    GENERIC_STATICS_INDEX = 8,
    MAX_TYPES = 65536,
    MAX_FIELDS = 65536,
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

static uint64_t find_objects_in_module(const struct type_reader *reader, const struct managed_type *type)
{
    const struct target *target = reader->target;
    const struct clr_layout *layout = reader->layout;
    uint8_t buffer[TYPE_HEADER_BYTES];
    const struct cursor header = target_read_up_to(target, type->address, buffer, sizeof(buffer));
    const uint64_t statics =
        target_follow(target, cursor_field(header, layout->type_module, 8), layout->module_statics);
    const uint32_t kind = type->flags & FLAGS_HAS_COMPONENTS ? 0 : type->flags & FLAGS_STATICS_KIND;
    if (kind == 0)
        return target_follow(target, statics, MODULE_STATICS_OBJECTS);
    if (!(kind & STATICS_ARE_GENERIC) || type->is_collectible)
        return 0;
    const uint64_t index =
        target_follow(target, type->address, method_desc_type_extras(layout, header) + GENERIC_STATICS_INDEX);
    if (index >= target_follow(target, statics, MODULE_STATICS_COUNT))
        return 0;
    const uint64_t table = target_follow(target, statics, MODULE_STATICS_TABLE);
    return target_follow(target, target_follow(target, table, index * TABLE_ENTRY_BYTES), 0);
}

static uint64_t find_objects(const struct type_reader *reader, const struct managed_type *type)
{
    const struct target *target = reader->target;
    if (reader->layout->module_statics)
        return find_objects_in_module(reader, type);
    const uint64_t statics = target_follow(target, type->address, reader->layout->type_auxiliary) - TYPE_STATICS_BYTES;
    return target_follow(target, statics, TYPE_STATICS_OWNER) == type->address
               ? target_follow(target, statics, 0) & ~(uint64_t)STATICS_ARE_UNINITIALISED
               : 0;
}

/* A class lists all of its own fields but the constants. 0 if none of them is static. */
static size_t count_listed_fields(const struct metadata *metadata, struct metadata_rows rows)
{
    size_t count = 0;
    bool has_static = false;
    for (uint32_t row = rows.first; row < rows.end && rows.end - rows.first <= MAX_FIELDS; row++) {
        const uint32_t flags = metadata_cell(metadata, TABLE_FIELD, row, FIELD_FLAGS);
        count += !(flags & FIELD_IS_LITERAL);
        has_static |= (flags & (FIELD_IS_STATIC | FIELD_IS_LITERAL)) == FIELD_IS_STATIC;
    }
    return has_static ? count : 0;
}

void statics_visit(const struct type_reader *reader, const struct managed_type *type, static_field_fn *visit,
                   void *context)
{
    AUTO(loaded_assembly_done) struct loaded_assembly passing = {0};
    const struct metadata *metadata = type_find_metadata(reader, type, &passing);
    if (!metadata)
        return;
    const struct metadata_rows rows = metadata_members(metadata, type->row, TABLE_FIELD);
    const size_t size = count_listed_fields(metadata, rows) * FIELD_BYTES;
    const uint64_t objects = size > 0 ? find_objects(reader, type) : 0;
    AUTO_FREE uint8_t *bytes = objects ? malloc(size) : NULL;
    if (!bytes)
        return;
    const uint64_t list = target_follow(reader->target, type->class, reader->layout->class_fields);
    for (struct cursor in = target_read_up_to(reader->target, list, bytes, size); in.left >= FIELD_BYTES;
         cursor_skip(&in, FIELD_BYTES)) {
        const uint32_t row_word = (uint32_t)cursor_field(in, FIELD_ROW_WORD, 4);
        const uint32_t offset_word = (uint32_t)cursor_field(in, FIELD_OFFSET_WORD, 4);
        const uint32_t row = row_word & FIELD_ROW_MASK;
        const uint32_t element = offset_word >> FIELD_ELEMENT_SHIFT;
        if ((row_word >> FIELD_PLACE_SHIFT & FIELD_PLACE_MASK) != PLACE_STATIC || row < rows.first || row >= rows.end ||
            (element != ELEMENT_CLASS && element != ELEMENT_VALUE_TYPE))
            continue;
        const char *name = metadata_string(metadata, TABLE_FIELD, row, FIELD_NAME);
        if (name && !visit(context, name, objects + (offset_word & FIELD_OFFSET_MASK)))
            return;
    }
}

struct slot_search {
    const char *name;
    uint64_t slot;
};

static bool match_field(void *context, const char *name, uint64_t slot)
{
    struct slot_search *search = context;
    search->slot = strcmp(name, search->name) == 0 ? slot : 0;
    return search->slot == 0;
}

uint64_t statics_read_object(const struct type_reader *reader, const struct managed_type *type, const char *name)
{
    struct slot_search search = {.name = name};
    statics_visit(reader, type, match_field, &search);
    return target_follow(reader->target, search.slot, 0);
}
