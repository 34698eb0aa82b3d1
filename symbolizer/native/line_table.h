/* The source lines of a range of code, from DWARF. A zeroed table is empty. */
#pragma once

#include "base/string_table.h"
#include "symbolizer/native/elf_file.h"

struct line_row {
    uint32_t offset; /* from the start of the range */
    uint32_t line;   /* 0 for code that has none */
    uint32_t file;
    uint32_t order; /* in which rows were read: of two at one offset, the later holds */
};

struct line_table {
    uint64_t start;
    ARRAY(struct line_row) rows; /* by offset */
    struct string_table files;
};

/* -ENOENT if the file has no lines. `size` must fit 32 bits. */
int line_table_read(struct line_table *table, const struct elf_file *file, uint64_t start, uint64_t size);
/* The line at `address`, or 0. Rows from before `function` do not count. */
uint32_t line_table_find(const struct line_table *table, uint64_t function, uint64_t address, const char **ret_file);
void line_table_done(struct line_table *table);
