/* Opens a few DWARF sections of a file with libdw. Given the file itself, libdw would unpack every one of them, which
 * can take hundreds of megabytes. So it is given a file in memory that has only those. */
#pragma once

#include <elfutils/libdw.h>

#include "symbolizer/native/elf_file.h"

#define DEBUG_SECTIONS_MAX 2

/* A zeroed one is closed. */
struct debug_sections {
    Dwarf *dwarf;
    Elf *elf;
    uint8_t *image;
    struct allowance *allowance;
    uint64_t taken_bytes;
};

/* The first name must be there. `growth` is how many times their size libdw will need for what is asked of it, which is
 * taken from the file's allowance until they are closed. */
int debug_sections_open(struct debug_sections *sections, const struct elf_file *file,
                        const char *const names[DEBUG_SECTIONS_MAX], unsigned growth);
void debug_sections_close(struct debug_sections *sections);
