/* The tables and heaps of ECMA-335 metadata. Only the rows that are asked for are read. */
#pragma once

#include "symbolizer/assembly/pe.h"

#define METADATA_MAX_STRING_BYTES 4096U
#define METADATA_GUID_BYTES 16U

enum metadata_table {
    TABLE_MODULE = 0x00,
    TABLE_TYPE_REF = 0x01,
    TABLE_TYPE_DEF = 0x02,
    TABLE_FIELD = 0x04,
    TABLE_METHOD_POINTER = 0x05,
    TABLE_METHOD_DEF = 0x06,
    TABLE_MEMBER_REF = 0x0a,
    TABLE_ATTRIBUTE = 0x0c,
    TABLE_TYPE_SPEC = 0x1b,
    TABLE_ASSEMBLY = 0x20,
    TABLE_ASSEMBLY_REF = 0x23,
    TABLE_NESTED_CLASS = 0x29,
    TABLE_METHOD_SPEC = 0x2b,
    /* A PDB has these two, and none before them. */
    TABLE_DOCUMENT = 0x30,
    TABLE_METHOD_DEBUG = 0x31,
    TABLE_COUNT, /* of the tables that are laid out; the later ones do not move them */
};

enum metadata_column {
    MODULE_ID = 2,
    TYPE_REF_SCOPE = 0,
    TYPE_NAME = 1, /* of a TypeDef and of a TypeRef */
    TYPE_NAMESPACE = 2,
    TYPE_DEF_FIRST_FIELD = 4,
    TYPE_DEF_FIRST_METHOD = 5,
    FIELD_FLAGS = 0,
    FIELD_NAME = 1,
    FIELD_SIGNATURE = 2,
    METHOD_DEF_RVA = 0,
    METHOD_DEF_IMPLEMENTATION = 1,
    METHOD_DEF_NAME = 3,
    METHOD_DEF_SIGNATURE = 4,
    METHOD_SPEC_METHOD = 0,
    TYPE_SPEC_SIGNATURE = 0,
    MEMBER_REF_PARENT = 0,
    MEMBER_REF_NAME = 1,
    MEMBER_REF_SIGNATURE = 2,
    ATTRIBUTE_OWNER = 0,
    ATTRIBUTE_CONSTRUCTOR = 1,
    ATTRIBUTE_ARGUMENTS = 2,
    ASSEMBLY_NAME = 7,
    ASSEMBLY_REF_NAME = 6,
    NESTED_CLASS_INNER = 0,
    NESTED_CLASS_OUTER = 1,
    METADATA_MAX_COLUMNS = 9,
};

struct metadata_table_layout {
    uint64_t rva;
    uint32_t row_count;
    uint8_t row_size;
    uint8_t column_ends[METADATA_MAX_COLUMNS];
};

struct metadata_rows {
    uint32_t first, end;
};

struct metadata {
    const struct pe_image *image;
    struct pe_directory strings, blobs, guids, pdb;
    struct metadata_table_layout tables[TABLE_COUNT];
};

/* `image` must outlive the metadata. */
int metadata_init(struct metadata *metadata, const struct pe_image *image);
/* Rows count from 1. Zero for a row that does not exist. */
uint32_t metadata_cell(const struct metadata *metadata, enum metadata_table table, uint32_t row, unsigned column);
/* The string or blob that a cell refers to. NULL, or a failed cursor, if the row or the heap does not have it. */
const char *metadata_string(const struct metadata *metadata, enum metadata_table table, uint32_t row, unsigned column);
struct cursor metadata_blob(const struct metadata *metadata, enum metadata_table table, uint32_t row, unsigned column);
struct cursor metadata_blob_at(const struct metadata *metadata, uint32_t offset);
/* The GUID that tells this build of the module from any other. */
struct cursor metadata_module_id(const struct metadata *metadata);
/* In a table that is sorted by `column`: the last row whose value is at most `value`, or 0. */
uint32_t metadata_search(const struct metadata *metadata, enum metadata_table table, unsigned column, uint32_t value);
/* The rows of Field or of MethodDef that a row of TypeDef has. `first` is 0 if there is no such type. */
struct metadata_rows metadata_members(const struct metadata *metadata, uint32_t type, enum metadata_table table);

/* An unsigned integer in the compressed form of blobs and signatures. */
static inline uint32_t metadata_read_compressed(struct cursor *in)
{
    const uint8_t first = cursor_u8(in);
    if (first < 0x80)
        return first;
    if (first < 0xc0)
        return (first & 0x3fU) << 8 | cursor_u8(in);
    const uint32_t second = cursor_u8(in);
    return (first & 0x1fU) << 24 | second << 16 | __builtin_bswap16(cursor_u16(in));
}
