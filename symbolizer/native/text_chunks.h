/* Goes through the .text of a file for a search, and keeps none of it in memory. */
#pragma once

#include "base/macros.h"
#include "symbolizer/native/elf_file.h"

#define TEXT_CHUNKS_MAX_BYTES (32 * MIB) /* code beyond that is not visited */
#define TEXT_CHUNKS_OVERLAP 128

/* `code` is at `address` in the file's own address space. Its last TEXT_CHUNKS_OVERLAP bytes start the next chunk too.
 * A result other than 0 ends the visit. */
typedef int text_chunk_fn(void *context, struct cursor code, uint64_t address);

/* Gives the last result of `visit`, or a negative errno. Pages that cannot be read are given as zeros. */
int text_chunks_visit(const struct elf_file *file, text_chunk_fn *visit, void *context);
