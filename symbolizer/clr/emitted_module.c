#include "symbolizer/clr/emitted_module.h"

#include "symbolizer/assembly/signature.h"
#include "symbolizer/names/display_name.h"

enum {
    /* These are the same in every version, as debuggers read them too. */
    IMPORTER_IS_WRITABLE = -8, /* from the pointer to it */
    IMPORTER_DATABASE = 16,
    DATABASE_ROW_COUNTS = 32,
    DATABASE_TABLE_DEFINITIONS = 224,

    MAX_SEGMENTS = 256,
    TYPE_ROW_OVERFLOW = 0xffff, /* before .NET 9, a later row is kept elsewhere */
    TYPE_DEF_FLAGS = 0,
    VISIBILITY_MASK = 7,
    FIRST_NESTED_VISIBILITY = 2,
};

struct table_definition {
    uint64_t columns;
    uint8_t column_count, key_column, row_size;
};

struct column_definition {
    uint8_t type, offset, size;
};

struct segment {
    uint64_t data, next;
    uint32_t capacity, used;
};

struct database {
    const struct clr_runtime *runtime;
    uint64_t address;
};

/* The address of a byte in a pool, or 0. */
static uint64_t find_in_pool(const struct database *database, uint64_t pool, uint64_t offset)
{
    struct segment segment = {.next = database->address + pool + database->runtime->layout.pool_first_segment};
    for (unsigned count = 0; segment.next && count < MAX_SEGMENTS; count++) {
        if (target_read(database->runtime->target, segment.next, &segment, sizeof(segment)) < 0)
            return 0;
        if (offset < segment.used)
            return segment.data + offset;
        offset -= segment.used;
    }
    return 0;
}

static bool read_cell(const struct database *database, enum metadata_table table, uint32_t row, unsigned column,
                      uint32_t *ret_value)
{
    const struct target *target = database->runtime->target;
    const struct clr_layout *layout = &database->runtime->layout;
    struct table_definition definition;
    struct column_definition cell;
    if (row == 0 ||
        target_read(target, database->address + DATABASE_TABLE_DEFINITIONS + sizeof(definition) * table, &definition,
                    sizeof(definition)) < 0 ||
        column >= definition.column_count ||
        target_read(target, definition.columns + sizeof(cell) * column, &cell, sizeof(cell)) < 0 ||
        cell.size > sizeof(*ret_value))
        return false;
    const uint64_t record =
        find_in_pool(database, layout->emitted_tables + (uint64_t)layout->emitted_table_stride * table,
                     (uint64_t)(row - 1) * definition.row_size);
    *ret_value = 0;
    return record && target_read(target, record + cell.offset, ret_value, cell.size) == 0;
}

static const char *read_string(const struct database *database, enum metadata_table table, uint32_t row,
                               unsigned column, char buffer[static METADATA_MAX_STRING_BYTES])
{
    uint32_t offset;
    if (!read_cell(database, table, row, column, &offset))
        return NULL;
    const uint64_t address = find_in_pool(database, database->runtime->layout.emitted_strings, offset);
    return target_read_string(database->runtime->target, address, buffer, METADATA_MAX_STRING_BYTES);
}

/* `ret_outer` is 0 for a type that is not nested. */
static bool find_enclosing_type(const struct database *database, uint32_t row, uint32_t *ret_outer)
{
    uint32_t flags;
    *ret_outer = 0;
    if (!read_cell(database, TABLE_TYPE_DEF, row, TYPE_DEF_FLAGS, &flags))
        return false;
    if ((flags & VISIBILITY_MASK) < FIRST_NESTED_VISIBILITY)
        return true;

    /* Rows are added as their types are defined, so they are in order. */
    uint32_t low = 1;
    uint32_t high = (uint32_t)target_follow(database->runtime->target, database->address,
                                            DATABASE_ROW_COUNTS + sizeof(uint32_t) * TABLE_NESTED_CLASS);
    for (uint32_t inner;
         low <= high && read_cell(database, TABLE_NESTED_CLASS, low + (high - low) / 2, NESTED_CLASS_INNER, &inner);) {
        const uint32_t middle = low + (high - low) / 2;
        if (inner == row)
            return read_cell(database, TABLE_NESTED_CLASS, middle, NESTED_CLASS_OUTER, ret_outer);
        if (inner < row)
            low = middle + 1;
        else
            high = middle - 1;
    }
    return false;
}

static bool add_type_name(const struct database *database, uint32_t row, struct text *out)
{
    uint32_t rows[SIGNATURE_MAX_NESTING];
    size_t depth = 0;
    if (row == TYPE_ROW_OVERFLOW)
        return false;
    do {
        if (depth == COUNT_OF(rows))
            return false;
        rows[depth++] = row;
        if (!find_enclosing_type(database, row, &row))
            return false;
    } while (row);

    while (depth-- > 0) {
        char buffers[2][METADATA_MAX_STRING_BYTES];
        const char *name_space = read_string(database, TABLE_TYPE_DEF, rows[depth], TYPE_NAMESPACE, buffers[0]);
        const char *name = read_string(database, TABLE_TYPE_DEF, rows[depth], TYPE_NAME, buffers[1]);
        if (!name_space || !name)
            return false;
        signature_add_type_part(name_space, name, out);
        text_add(out, depth > 0 ? "+" : "");
    }
    return true;
}

static bool open_database(const struct clr_runtime *runtime, uint64_t module, struct database *ret_database)
{
    const struct target *target = runtime->target;
    const uint64_t pe_assembly = target_follow(target, module, runtime->layout.module_pe_assembly);
    const uint64_t importer = target_follow(target, pe_assembly, runtime->layout.pe_assembly_importer);
    *ret_database = (struct database){runtime, target_follow(target, importer, IMPORTER_DATABASE)};
    return ret_database->address != 0;
}

static bool add_assembly_name(const struct clr_runtime *runtime, uint64_t module, struct text *out)
{
    char buffer[METADATA_MAX_STRING_BYTES];
    const uint64_t address = target_follow(runtime->target, module, runtime->layout.module_simple_name);
    const char *name = target_read_string(runtime->target, address, buffer, sizeof(buffer));
    text_add(out, name ? name : "");
    return name != NULL;
}

bool emitted_module_add_type(const struct clr_runtime *runtime, uint64_t module, uint32_t row, struct text *name,
                             struct text *assembly)
{
    struct database database;
    return open_database(runtime, module, &database) && add_type_name(&database, row, name) &&
           (!assembly || add_assembly_name(runtime, module, assembly));
}

bool emitted_module_name_method(const struct clr_runtime *runtime, const struct method_desc *method,
                                struct frame_name *name)
{
    struct database database;
    if (!open_database(runtime, method->module, &database))
        return false;
    char buffer[METADATA_MAX_STRING_BYTES];
    const char *method_name = read_string(&database, TABLE_METHOD_DEF, method->method_row, METHOD_DEF_NAME, buffer);
    AUTO_TEXT struct text assembly = {0};
    AUTO_TEXT struct text type = {0};
    if (!method_name || !add_assembly_name(runtime, method->module, &assembly) ||
        !add_type_name(&database, method->type_row, &type))
        return false;
    display_name_set_method(name, text_string(&assembly), text_string(&type), method_name);
    return true;
}

/* The first reload copies the image's tables, and each puts the place of the new IL into the copy. */
bool emitted_module_has_edited(const struct clr_runtime *runtime, const struct method_desc *method,
                               const struct metadata *image)
{
    const uint64_t pe_assembly = target_follow(runtime->target, method->module, runtime->layout.module_pe_assembly);
    const uint64_t flag = runtime->layout.pe_assembly_importer + (uint64_t)IMPORTER_IS_WRITABLE;
    if ((uint32_t)target_follow(runtime->target, pe_assembly, flag) != 1)
        return false;
    struct database database;
    uint32_t rva;
    return !open_database(runtime, method->module, &database) ||
           !read_cell(&database, TABLE_METHOD_DEF, method->method_row, METHOD_DEF_RVA, &rva) ||
           rva != metadata_cell(image, TABLE_METHOD_DEF, method->method_row, METHOD_DEF_RVA);
}
