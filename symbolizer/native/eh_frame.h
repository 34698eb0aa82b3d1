/* Reads into a file's blob what libdw needs of .eh_frame for an address. Samples touch a few percent of it. */
#pragma once

#include "symbolizer/native/elf_file.h"

/* A zeroed one has no entries. */
struct eh_frame {
    struct blob *bytes;
    Elf64_Shdr section;
    uint64_t index_address;
    struct cursor index; /* pairs of a function and its entry; may be empty */
};

/* False if the file has no such section. */
bool eh_frame_init(struct eh_frame *tables, const struct elf_file *file);
/* False if the entry cannot be read whole. libdw would take the missing bytes for zeros, which are instructions too. */
bool eh_frame_load_entry(const struct eh_frame *tables, uint64_t address);
/* The start of the last entry at or before `address`, or `address` if the index has none. */
uint64_t eh_frame_function_start(const struct eh_frame *tables, uint64_t address);
