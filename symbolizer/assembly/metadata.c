#include "symbolizer/assembly/metadata.h"

#include <errno.h>

#include "base/macros.h"

enum {
    MAX_ROOT_BYTES = 1024,
    MAX_BLOB_BYTES = 1 << 20,
    MAX_ROWS = 1 << 24,
    ALL_TABLES = 64,
    HEAP_WIDE_STRINGS = 1,
    HEAP_WIDE_GUIDS = 2,
    HEAP_WIDE_BLOBS = 4,
    HEAP_EXTRA_WORD = 0x40,
};

/* A column is an index into one table (its number, plus one so that zero can end the row) or one of these. */
#define INDEX(table) ((table) + 1)
enum column_type {
    U16 = 0x50,
    U32,
    STRING,
    GUID,
    BLOB,
    /* Coded indexes: a tag for the table, and the row. */
    FIRST_CODED,
    TYPE = FIRST_CODED,
    HAS_CONSTANT,
    HAS_ATTRIBUTE,
    HAS_MARSHAL,
    HAS_SECURITY,
    MEMBER_PARENT,
    HAS_SEMANTICS,
    METHOD,
    FORWARDED,
    IMPLEMENTATION,
    ATTRIBUTE_TYPE,
    SCOPE,
    GENERIC_OWNER,
};

/* ECMA-335, II.22. */
static const uint8_t schema[TABLE_COUNT][METADATA_MAX_COLUMNS] = {
    [0x00] = {U16, STRING, GUID, GUID, GUID},                       /* Module */
    [0x01] = {SCOPE, STRING, STRING},                               /* TypeRef */
    [0x02] = {U32, STRING, STRING, TYPE, INDEX(0x04), INDEX(0x06)}, /* TypeDef */
    [0x03] = {INDEX(0x04)},                                         /* FieldPtr */
    [0x04] = {U16, STRING, BLOB},                                   /* Field */
    [0x05] = {INDEX(0x06)},                                         /* MethodPtr */
    [0x06] = {U32, U16, U16, STRING, BLOB, INDEX(0x08)},            /* MethodDef */
    [0x07] = {INDEX(0x08)},                                         /* ParamPtr */
    [0x08] = {U16, U16, STRING},                                    /* Param */
    [0x09] = {INDEX(0x02), TYPE},                                   /* InterfaceImpl */
    [0x0a] = {MEMBER_PARENT, STRING, BLOB},                         /* MemberRef */
    [0x0b] = {U16, HAS_CONSTANT, BLOB},                             /* Constant */
    [0x0c] = {HAS_ATTRIBUTE, ATTRIBUTE_TYPE, BLOB},                 /* CustomAttribute */
    [0x0d] = {HAS_MARSHAL, BLOB},                                   /* FieldMarshal */
    [0x0e] = {U16, HAS_SECURITY, BLOB},                             /* DeclSecurity */
    [0x0f] = {U16, U32, INDEX(0x02)},                               /* ClassLayout */
    [0x10] = {U32, INDEX(0x04)},                                    /* FieldLayout */
    [0x11] = {BLOB},                                                /* StandAloneSig */
    [0x12] = {INDEX(0x02), INDEX(0x14)},                            /* EventMap */
    [0x13] = {INDEX(0x14)},                                         /* EventPtr */
    [0x14] = {U16, STRING, TYPE},                                   /* Event */
    [0x15] = {INDEX(0x02), INDEX(0x17)},                            /* PropertyMap */
    [0x16] = {INDEX(0x17)},                                         /* PropertyPtr */
    [0x17] = {U16, STRING, BLOB},                                   /* Property */
    [0x18] = {U16, INDEX(0x06), HAS_SEMANTICS},                     /* MethodSemantics */
    [0x19] = {INDEX(0x02), METHOD, METHOD},                         /* MethodImpl */
    [0x1a] = {STRING},                                              /* ModuleRef */
    [0x1b] = {BLOB},                                                /* TypeSpec */
    [0x1c] = {U16, FORWARDED, STRING, INDEX(0x1a)},                 /* ImplMap */
    [0x1d] = {U32, INDEX(0x04)},                                    /* FieldRVA */
    [0x1e] = {U32, U32},                                            /* EncLog */
    [0x1f] = {U32},                                                 /* EncMap */
    [0x20] = {U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING},  /* Assembly */
    [0x21] = {U32},                                                 /* AssemblyProcessor */
    [0x22] = {U32, U32, U32},                                       /* AssemblyOS */
    [0x23] = {U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB}, /* AssemblyRef */
    [0x24] = {U32, INDEX(0x23)},                                    /* AssemblyRefProcessor */
    [0x25] = {U32, U32, U32, INDEX(0x23)},                          /* AssemblyRefOS */
    [0x26] = {U32, STRING, BLOB},                                   /* File */
    [0x27] = {U32, U32, STRING, STRING, IMPLEMENTATION},            /* ExportedType */
    [0x28] = {U32, U32, STRING, IMPLEMENTATION},                    /* ManifestResource */
    [0x29] = {INDEX(0x02), INDEX(0x02)},                            /* NestedClass */
    [0x2a] = {U16, U16, GENERIC_OWNER, STRING},                     /* GenericParam */
    [0x2b] = {METHOD, BLOB},                                        /* MethodSpec */
    [0x30] = {BLOB, GUID, BLOB, GUID},                              /* Document */
    [0x31] = {INDEX(0x30), BLOB},                                   /* MethodDebugInformation */
};

/* ECMA-335, II.24.2.6. */
#define CODED(type) ((type)-FIRST_CODED)
#define BIT(table) ((uint64_t)1 << (table))
static const struct coded_index {
    unsigned tag_bits;
    uint64_t tables;
} coded_indexes[] = {
    [CODED(TYPE)] = {2, BIT(0x02) | BIT(0x01) | BIT(0x1b)},
    [CODED(HAS_CONSTANT)] = {2, BIT(0x04) | BIT(0x08) | BIT(0x17)},
    [CODED(HAS_ATTRIBUTE)] = {5, BIT(0x06) | BIT(0x04) | BIT(0x01) | BIT(0x02) | BIT(0x08) | BIT(0x09) | BIT(0x0a) |
                                     BIT(0x00) | BIT(0x0e) | BIT(0x17) | BIT(0x14) | BIT(0x11) | BIT(0x1a) | BIT(0x1b) |
                                     BIT(0x20) | BIT(0x23) | BIT(0x26) | BIT(0x27) | BIT(0x28) | BIT(0x2a) | BIT(0x2c) |
                                     BIT(0x2b)},
    [CODED(HAS_MARSHAL)] = {1, BIT(0x04) | BIT(0x08)},
    [CODED(HAS_SECURITY)] = {2, BIT(0x02) | BIT(0x06) | BIT(0x20)},
    [CODED(MEMBER_PARENT)] = {3, BIT(0x02) | BIT(0x01) | BIT(0x1a) | BIT(0x06) | BIT(0x1b)},
    [CODED(HAS_SEMANTICS)] = {1, BIT(0x14) | BIT(0x17)},
    [CODED(METHOD)] = {1, BIT(0x06) | BIT(0x0a)},
    [CODED(FORWARDED)] = {1, BIT(0x04) | BIT(0x06)},
    [CODED(IMPLEMENTATION)] = {2, BIT(0x26) | BIT(0x23) | BIT(0x27)},
    [CODED(ATTRIBUTE_TYPE)] = {3, BIT(0x06) | BIT(0x0a)},
    [CODED(SCOPE)] = {2, BIT(0x00) | BIT(0x1a) | BIT(0x23) | BIT(0x01)},
    [CODED(GENERIC_OWNER)] = {1, BIT(0x02) | BIT(0x06)},
};

static bool is_wide(uint8_t type, uint8_t heap_flags, const uint32_t *row_counts)
{
    switch (type) {
    case U16:
    case U32:
        return type == U32;
    case STRING:
        return heap_flags & HEAP_WIDE_STRINGS;
    case GUID:
        return heap_flags & HEAP_WIDE_GUIDS;
    case BLOB:
        return heap_flags & HEAP_WIDE_BLOBS;
    default:
        break;
    }
    const struct coded_index index = type < TYPE ? (struct coded_index){0, BIT(type - 1)} : coded_indexes[CODED(type)];
    for (unsigned table = 0; table < ALL_TABLES; table++)
        if (index.tables & BIT(table) && row_counts[table] >= 1U << (16 - index.tag_bits))
            return true;
    return false;
}

static int lay_out_tables(struct metadata *metadata, struct pe_directory stream)
{
    const struct cursor header = pe_image_read(metadata->image, stream.rva, MIN(stream.size, MAX_ROOT_BYTES));
    const uint8_t heap_flags = (uint8_t)cursor_field(header, 6, 1);
    const uint64_t present = cursor_field(header, 8, 8);
    struct cursor in = cursor_at(header, 24);
    uint32_t row_counts[ALL_TABLES];
    for (unsigned table = 0; table < ALL_TABLES; table++)
        row_counts[table] = present & BIT(table) ? cursor_u32(&in) : 0;
    cursor_skip(&in, heap_flags & HEAP_EXTRA_WORD ? 4 : 0);
    if (in.failed)
        return -EBADMSG;

    uint64_t offset = header.left - in.left;
    for (unsigned table = 0; table < TABLE_COUNT; table++) {
        struct metadata_table_layout *layout = &metadata->tables[table];
        for (unsigned column = 0; column < METADATA_MAX_COLUMNS && schema[table][column]; column++) {
            layout->row_size += (uint8_t)(is_wide(schema[table][column], heap_flags, row_counts) ? 4 : 2);
            layout->column_ends[column] = layout->row_size;
        }
        layout->rva = stream.rva + offset;
        layout->row_count = row_counts[table];
        offset += (uint64_t)layout->row_size * layout->row_count;
        if (layout->row_count >= MAX_ROWS || offset > stream.size)
            return -EBADMSG;
    }
    /* Only edit-and-continue writes this table. With it, a method's type could not be found by search. */
    return row_counts[TABLE_METHOD_POINTER] > 0 ? -ENOTSUP : 0;
}

int metadata_init(struct metadata *metadata, const struct pe_image *image)
{
    *metadata = (struct metadata){.image = image};
    struct cursor in = pe_image_read(image, image->metadata.rva, MIN(image->metadata.size, MAX_ROOT_BYTES));
    if (!cursor_accept(&in, "BSJB", 4))
        return -EBADMSG;
    cursor_skip(&in, 8);
    cursor_skip(&in, (uint64_t)cursor_u32(&in) + 2); /* the version text, and flags */

    struct pe_directory tables = {0};
    for (unsigned count = cursor_u16(&in); count > 0; count--) {
        struct pe_directory stream = pe_directory_read(&in);
        const char *name = cursor_string(&in);
        if (!name || (uint64_t)stream.rva + stream.size > image->metadata.size)
            return -EBADMSG;
        cursor_skip(&in, 3 - strlen(name) % 4);
        stream.rva += image->metadata.rva;
        if (strcmp(name, "#~") == 0 || strcmp(name, "#-") == 0)
            tables = stream;
        else if (strcmp(name, "#Strings") == 0)
            metadata->strings = stream;
        else if (strcmp(name, "#Blob") == 0)
            metadata->blobs = stream;
        else if (strcmp(name, "#GUID") == 0)
            metadata->guids = stream;
        else if (strcmp(name, "#Pdb") == 0)
            metadata->pdb = stream;
    }
    return lay_out_tables(metadata, tables);
}

static struct cursor read_cell(const struct metadata *metadata, enum metadata_table table, uint32_t row,
                               unsigned column)
{
    const struct metadata_table_layout *layout = &metadata->tables[table];
    if (row == 0 || row > layout->row_count)
        return cursor_failed();
    const unsigned start = column > 0 ? layout->column_ends[column - 1] : 0;
    return pe_image_read(metadata->image, layout->rva + (uint64_t)(row - 1) * layout->row_size + start,
                         layout->column_ends[column] - start);
}

uint32_t metadata_cell(const struct metadata *metadata, enum metadata_table table, uint32_t row, unsigned column)
{
    struct cursor cell = read_cell(metadata, table, row, column);
    return (uint32_t)cursor_uint(&cell, cell.left);
}

/* What a cell holds, or an offset past every heap. */
static uint32_t heap_offset(struct cursor cell)
{
    const uint32_t offset = (uint32_t)cursor_uint(&cell, cell.left);
    return cell.failed ? UINT32_MAX : offset;
}

static struct cursor read_heap(const struct metadata *metadata, struct pe_directory heap, uint32_t offset,
                               uint32_t size)
{
    if (offset >= heap.size)
        return cursor_failed();
    return pe_image_read(metadata->image, (uint64_t)heap.rva + offset, MIN(size, heap.size - offset));
}

const char *metadata_string(const struct metadata *metadata, enum metadata_table table, uint32_t row, unsigned column)
{
    const uint32_t offset = heap_offset(read_cell(metadata, table, row, column));
    const char *string = NULL;
    /* Asking for the most at once would read a second page for nearly every name. */
    for (uint32_t size = 64; !string && size <= METADATA_MAX_STRING_BYTES; size *= 8) {
        struct cursor in = read_heap(metadata, metadata->strings, offset, size);
        string = cursor_string(&in);
    }
    return string;
}

struct cursor metadata_blob_at(const struct metadata *metadata, uint32_t offset)
{
    struct cursor in = read_heap(metadata, metadata->blobs, offset, 4);
    const uint32_t size = metadata_read_compressed(&in);
    if (in.failed || size > MAX_BLOB_BYTES)
        return cursor_failed();
    in = read_heap(metadata, metadata->blobs, offset, size + 4);
    return cursor_split(&in, metadata_read_compressed(&in));
}

struct cursor metadata_blob(const struct metadata *metadata, enum metadata_table table, uint32_t row, unsigned column)
{
    return metadata_blob_at(metadata, heap_offset(read_cell(metadata, table, row, column)));
}

struct cursor metadata_module_id(const struct metadata *metadata)
{
    const uint32_t index = metadata_cell(metadata, TABLE_MODULE, 1, MODULE_ID) - 1;
    struct cursor in = read_heap(metadata, metadata->guids, index * METADATA_GUID_BYTES, METADATA_GUID_BYTES);
    return cursor_split(&in, METADATA_GUID_BYTES);
}

uint32_t metadata_search(const struct metadata *metadata, enum metadata_table table, unsigned column, uint32_t value)
{
    uint32_t low = 0;
    for (uint32_t high = metadata->tables[table].row_count; low < high;) {
        const uint32_t middle = low + (high - low + 1) / 2;
        if (metadata_cell(metadata, table, middle, column) <= value)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

struct metadata_rows metadata_members(const struct metadata *metadata, uint32_t type, enum metadata_table table)
{
    const unsigned column = table == TABLE_FIELD ? TYPE_DEF_FIRST_FIELD : TYPE_DEF_FIRST_METHOD;
    const uint32_t limit = metadata->tables[table].row_count + 1;
    const uint32_t first = MIN(metadata_cell(metadata, TABLE_TYPE_DEF, type, column), limit);
    const uint32_t next = metadata_cell(metadata, TABLE_TYPE_DEF, type + 1, column);
    const uint32_t end = next ? MIN(next, limit) : limit;
    return (struct metadata_rows){first, first ? MAX(first, end) : 0};
}
