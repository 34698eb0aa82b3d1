/* A count of the code that a runtime has generated, from outside. It shows how long the runtime would take to list that
 * code in a perf map, and whether listing it is dangerous. For .NET 8 and later. */
#pragma once

#include "symbolizer/clr/runtime.h"

struct code_census {
    bool has_collectible_assembly; /* if so, nothing else has been counted */
    uint64_t method_count;         /* of JIT methods, and of blocks of stubs */
    uint64_t stub_hash;            /* changes whenever a dispatch stub is made */
};

/* The stubs are read only if there are at most `most_for_stubs` methods, as that takes all the code. -EFAULT or
 * -EBADMSG if the runtime's structures cannot be read, which may be because they have just changed. */
int code_census_take(struct clr_runtime *runtime, uint64_t most_for_stubs, struct code_census *ret_census);
