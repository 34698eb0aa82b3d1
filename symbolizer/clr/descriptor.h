/* The contract descriptor: JSON in which a runtime, from .NET 9 on, gives the offsets of its own fields, and the
 * version of each "contract", which is the meaning of a group of them. */
#pragma once

#include "symbolizer/clr/layout.h"

/* The runtime's variables that dnprof uses. */
enum clr_global {
    CLR_GLOBAL_CODE_MAP,
    CLR_GLOBAL_OBJECT_TYPE,
    CLR_GLOBAL_CONTINUATION_TYPE,
    CLR_GLOBAL_HEAP_LOWEST,
    CLR_GLOBAL_HEAP_HIGHEST,
    CLR_GLOBAL_THREAD_STORE,
    CLR_GLOBAL_COUNT,
};

struct clr_descriptor {
    bool has_known_contracts;
    int slots[CLR_GLOBAL_COUNT]; /* in the descriptor's table of addresses, or -1 */
};

/* Overrides each field of `layout` that the text lists. With `may_choose`, it starts from the layout of the version
 * that has the same contracts, if there is one. */
int clr_descriptor_apply(struct cursor json, bool may_choose, struct clr_layout *layout,
                         struct clr_descriptor *ret_descriptor);
