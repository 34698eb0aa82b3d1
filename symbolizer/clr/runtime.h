/* The .NET runtime in a process: which version it is, and where its structures begin. */
#pragma once

#include <limits.h>

#include "symbolizer/clr/descriptor.h"
#include "symbolizer/native/elf_file.h"
#include "symbolizer/target.h"

#define CLR_PATCH_UNKNOWN UINT_MAX

struct clr_version {
    unsigned major, minor, patch; /* all zero if unknown */
};

/* What a file says of the runtime that it holds. Addresses are in the file's own address space. */
struct clr_file {
    struct clr_version version;
    uint64_t dac_table;
    uint64_t descriptor;    /* 0 before .NET 9 */
    uint64_t bundle_offset; /* in a single-file application: where in the file its table of contents is; else 0 */
};

/* A layout that is not trusted is still tried for finding code, as each step checks itself, but not for naming it. */
enum clr_trust {
    CLR_LAYOUT_PRESUMED, /* of a known version */
    CLR_LAYOUT_GUESSED,  /* of an unknown one */
    CLR_LAYOUT_CONFIRMED,
    CLR_LAYOUT_REFUTED,
};

struct clr_runtime {
    const struct target *target;
    struct clr_file file;
    uint64_t load_bias;
    bool is_known_version, has_known_contracts;
    enum clr_trust trust;
    struct clr_layout layout;
    uint64_t globals[CLR_GLOBAL_COUNT]; /* their addresses, or 0 */
    uint64_t code_root;
};

/* The version that follows `prefix` somewhere in `bytes`. */
struct clr_version clr_version_find(struct cursor bytes, const char *prefix);
/* Whether `elf` holds the runtime, be it libcoreclr.so or a single-file application. */
bool clr_file_recognise(const struct elf_file *elf, struct clr_file *ret_file);
void clr_runtime_init(struct clr_runtime *runtime, const struct target *target, const struct clr_file *file,
                      uint64_t load_bias);
/* The address of the code range map, or of the head of the section list. 0 until the runtime has started. The layout
 * is final from then on. */
uint64_t clr_runtime_code_root(struct clr_runtime *runtime);
/* Whether the MethodTable at `type` is one of those that the runtime makes for suspended async methods. */
bool clr_runtime_is_continuation(const struct clr_runtime *runtime, uint64_t type);

static inline bool clr_runtime_is_trusted(const struct clr_runtime *runtime)
{
    return runtime->trust == CLR_LAYOUT_PRESUMED || runtime->trust == CLR_LAYOUT_CONFIRMED;
}
