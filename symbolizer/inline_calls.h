/* Finds the call in its parent's IL that each method of an inline tree stands for. From .NET 10 on, the offsets that
 * the JIT reports for them are garbage. */
#pragma once

#include "symbolizer/assembly/il_outline.h"
#include "symbolizer/clr/inline_tree.h"

/* The outline of a node's method, or NULL if its IL is not known. It must stay valid as long as the tree is used. */
typedef const struct il_outline *inline_outline_fn(void *context, uint32_t node);

/* Whether a step can be the call of an inlined method. `inlined` is NULL if that is not known. */
bool inline_calls_fit(const struct il_step *step, const struct il_outline *inlined);
/* Sets the offsets of all nodes. */
void inline_calls_place(struct inline_tree *tree, inline_outline_fn *outline_of, void *context);
