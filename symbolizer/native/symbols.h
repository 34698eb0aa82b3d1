/* The functions that an ELF file's symbol tables name. A zeroed table is empty. */
#pragma once

#include "base/text.h"
#include "symbolizer/native/elf_file.h"

struct symbol {
    uint64_t start;
    uint32_t size;
    uint32_t rank; /* among aliases, the lowest gives the name */
    const char *name;
};

struct symbol_table {
    ARRAY(struct symbol) symbols; /* by start */
};

struct symbol_starts {
    ARRAY(uint64_t) list;
};

/* Adds .symtab, or .dynsym if there is none. The file must outlive the table. */
int symbol_table_add(struct symbol_table *table, const struct elf_file *file);
/* The function that holds `address`, never merely the nearest one. */
const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t address);
void symbol_table_done(struct symbol_table *table);

/* The address of an exported object, or 0. A file with megabytes of exports is not searched. */
uint64_t symbols_find_export(const struct elf_file *file, const char *name);
/* Adds the addresses, within [start, end), of the functions that the file exports. */
int symbols_list_starts(const struct elf_file *file, uint64_t start, uint64_t end, struct symbol_starts *starts);
void symbols_starts_done(struct symbol_starts *starts);
/* Appends a name, demangled if it is C++. */
void symbols_demangle(const char *name, bool with_parameters, struct text *out);
