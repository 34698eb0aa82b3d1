/* An ELF file, opened with libelf over a blob, so that only the sections in use are read. */
#pragma once

#include <gelf.h>

#include "base/array.h"
#include "base/blob.h"

#define ELF_MAX_SECTION_BYTES ((uint64_t)256 << 20)
#define ELF_MAX_BUILD_ID_BYTES 64

struct elf_file {
    struct blob *bytes;
    Elf *elf;
    ARRAY(Elf64_Phdr) segments; /* those that are loaded */
};

/* `bytes` must outlive the file. -ENOEXEC if it is not a 64-bit little-endian ELF file. */
int elf_file_init(struct elf_file *file, struct blob *bytes);
void elf_file_done(struct elf_file *file);

/* The address, in the file's own address space, of the code at a file offset. */
bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t *ret_address);
/* Up to `size` bytes at an address, cut at the end of the segment. */
struct cursor elf_file_read(const struct elf_file *file, uint64_t address, uint64_t size);
/* The address that the loader makes of the pointer at `address`, or 0. */
uint64_t elf_file_read_pointer(const struct elf_file *file, uint64_t address);
/* The bounds of the executable section that holds an address. */
bool elf_file_find_code_section(const struct elf_file *file, uint64_t address, uint64_t *ret_start, uint64_t *ret_end);
/* Its number, or 0 if there is none. */
size_t elf_file_find_section(const struct elf_file *file, const char *name, Elf64_Shdr *ret_header);
/* Reads a section, which libelf and libdw can then use too. A failed cursor if there is none. `ret_header` may be
 * NULL. */
struct cursor elf_file_section(const struct elf_file *file, const char *name, Elf64_Shdr *ret_header);
struct cursor elf_file_section_at(const struct elf_file *file, size_t index);
/* Empty if the file has none. */
struct cursor elf_file_build_id(const struct elf_file *file);
/* The name of the debug file, or NULL. */
const char *elf_file_debug_link(const struct elf_file *file, uint32_t *ret_crc);
