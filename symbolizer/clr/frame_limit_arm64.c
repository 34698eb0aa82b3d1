#include "symbolizer/clr/frame_limit.h"

/* dnprof sets no breakpoints on arm64. */
uint64_t frame_limit_find(const struct elf_file *file)
{
    (void)file;
    return 0;
}
