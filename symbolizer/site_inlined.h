/* The source of a site in a JIT method: its line, and the methods that are inlined there. Those depend on whom the site
 * has called, so they are worked out during a walk, once for each callee. */
#pragma once

#include "symbolizer/site_query.h"

/* Sets `line_frame` and `inlining`. [start, end) is the function: the method's body, or one of its funclets. */
void site_inlined_set_source(const struct site_query *query, struct jit_method *method, uint64_t start, uint64_t end,
                             struct unwind_site *site);
