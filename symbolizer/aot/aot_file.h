/* A program or library that Native AOT has compiled: an ordinary ELF file, with its managed code in a section of its
 * own and a directory of the tables that the runtime needs. Stripping keeps both. */
#pragma once

#include "symbolizer/clr/runtime.h"

enum aot_table {
    AOT_TABLE_TYPES = 301,
    AOT_TABLE_INVOCATIONS = 306,
    AOT_TABLE_ADDRESSES = 308,
    AOT_TABLE_METADATA = 313,
    AOT_TABLE_STACK_TRACES = 327,
};

struct aot_range {
    uint64_t start, size;
};

/* Addresses are in the file's own address space. */
struct aot_file {
    struct clr_version version;
    uint16_t format;
    uint64_t directory;
    struct aot_range code, unboxing_stubs;
};

bool aot_file_recognise(const struct elf_file *elf, struct aot_file *ret_file);
/* Empty if the file has no such table. */
struct aot_range aot_file_find_table(const struct aot_file *file, const struct elf_file *elf, enum aot_table table);

static inline bool aot_range_has(struct aot_range range, uint64_t address)
{
    return address - range.start < range.size;
}
