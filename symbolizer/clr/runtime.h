/* The .NET runtime in a process: which version it is, and where its structures begin. */
#pragma once

#include "symbolizer/clr/layout.h"
#include "symbolizer/native/elf_file.h"
#include "symbolizer/target.h"

struct clr_version {
    unsigned major, minor, patch; /* all zero if unknown */
};

/* What a file says of the runtime that it holds. Addresses are in the file's own address space. */
struct clr_file {
    struct clr_version version;
    uint64_t dac_table;
    uint64_t descriptor; /* 0 before .NET 9 */
};

struct clr_runtime {
    const struct target *target;
    struct clr_file file;
    uint64_t load_bias;
    bool is_known_version; /* if not, the layout is a guess, good for finding code but not for naming it */
    struct clr_layout layout;
    uint64_t code_root;
};

/* Whether `elf` holds the runtime, be it libcoreclr.so or a single-file application. */
bool clr_file_recognise(const struct elf_file *elf, struct clr_file *ret_file);
void clr_runtime_init(struct clr_runtime *runtime, const struct target *target, const struct clr_file *file,
                      uint64_t load_bias);
/* The address of the code range map, or of the head of the section list. 0 until the runtime has started. The layout
 * is final from then on. */
uint64_t clr_runtime_code_root(struct clr_runtime *runtime);
