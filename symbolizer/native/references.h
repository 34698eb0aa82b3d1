/* Where a file's code calls, jumps to, or takes the address of something. No instruction is decoded in order, so a few
 * of these are chance, and only those that hit a known address mean anything. */
#pragma once

#include <wchar.h>

#include "base/macros.h"
#include "symbolizer/native/elf_file.h"

#define REFERENCE_BYTES 32 /* at most, from its site on */

enum reference_kind {
    REFERENCE_CALL,
    REFERENCE_JUMP,
    REFERENCE_ADDRESS,
    REFERENCE_CONSTANT, /* x86-64 only: one of 64 bits, as the exclusive or of its halves */
    REFERENCE_KIND_COUNT,
};

/* Addresses are in the file's own address space. The targets stand apart so that wmemchr() can search them. */
struct reference_list {
    ARRAY(uint32_t) sites;
    ARRAY(wchar_t) targets;
};

/* A zeroed one is empty. */
struct references {
    struct reference_list of_kind[REFERENCE_KIND_COUNT];
};

/* Adds those of .text. */
int references_add_all(struct references *references, const struct elf_file *file);
/* Adds those that start in the first `size` bytes of `code`. This is the part that is particular to a processor. */
int references_add(struct references *references, struct cursor code, size_t size, uint64_t address);
/* The index of the first with that target, from `index` on; or their count. */
size_t references_find(const struct reference_list *list, size_t index, uint64_t target);
void references_done(struct references *references);

static inline int references_push(struct reference_list *list, uint32_t site, uint32_t target)
{
    return ARRAY_PUSH(&list->sites, site) < 0 ? -ENOMEM : ARRAY_PUSH(&list->targets, (wchar_t)target);
}
