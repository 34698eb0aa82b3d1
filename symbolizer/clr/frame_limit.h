/* The runtime walks a whole stack for each event, and keeps only its innermost frames. One of its instructions runs for
 * each frame that it drops, and hardly ever else, so a breakpoint there costs a stack that fits nothing. */
#pragma once

#include "symbolizer/native/elf_file.h"

/* Its address in the runtime's file, or 0. */
uint64_t frame_limit_find(const struct elf_file *file);
