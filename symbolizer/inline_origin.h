/* Decides which method of an inline tree some machine code came from.
 *
 * The runtime only knows statements, and the JIT moves code between them. What an inlined method returns is computed in
 * its caller's statement, an argument may be computed in the callee's, and code without a statement of its own seems to
 * belong to the one before. So the statement is only where the search starts. The answer is the innermost method that
 * holds all the IL which the code can have come from: it may lack frames, but has none too many. */
#pragma once

#include "symbolizer/inline_calls.h"

struct inline_source {
    const struct inline_tree *tree;
    inline_outline_fn *outline_of;
    void *context;
};

/* For any instruction in the stretch of `statement`. That it is a division narrows the search. */
struct inline_place inline_origin_of_work(const struct inline_source *source, struct inline_place statement,
                                          bool is_division);
/* For a call there. `callee` is the method that it has reached, or zeroed if that is no managed method. `may_be_helper`
 * says that the JIT may call it with no call in the IL. */
struct inline_place inline_origin_of_call(const struct inline_source *source, struct inline_place statement,
                                          struct il_name callee, bool may_be_helper);
