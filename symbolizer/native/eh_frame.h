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

struct eh_function {
    uint64_t start, end;
    uint64_t data; /* the address of what its language keeps for exceptions, or 0 */
};

/* False if the file has no such section. */
bool eh_frame_init(struct eh_frame *tables, const struct elf_file *file);
/* False if the entry cannot be read whole. libdw would take the missing bytes for zeros, which are instructions too. */
bool eh_frame_load_entry(const struct eh_frame *tables, uint64_t address);
/* The start of the last entry at or before `address`, or `address` if the index has none. */
uint64_t eh_frame_function_start(const struct eh_frame *tables, uint64_t address);
/* These need the index, and the encoding of addresses that compilers use for position-independent code. */
bool eh_frame_find_function(const struct eh_frame *tables, uint64_t address, struct eh_function *ret_function);
size_t eh_frame_function_count(const struct eh_frame *tables);
uint64_t eh_frame_start_at(const struct eh_frame *tables, size_t index);
/* Cuts a range around `address` down to where no entry is. False if one covers the address. */
bool eh_frame_narrow_to_gap(const struct eh_frame *tables, uint64_t address, uint64_t *start, uint64_t *end);
