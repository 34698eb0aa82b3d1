/* Finds the parts of a JIT method's debug data in the runtime's memory. `address` is where that starts. */
#pragma once

#include "symbolizer/clr/inline_tree.h"
#include "symbolizer/clr/runtime.h"

/* As debug_info_find(). */
bool jit_debug_info_find(const struct clr_runtime *runtime, uint64_t address, uint32_t native_offset,
                         uint32_t *ret_il_offset);
/* As inline_tree_of_bounds(). */
int jit_debug_info_read_statements(const struct clr_runtime *runtime, uint64_t address, struct inline_tree *tree);
/* As inline_tree_parse(). -ENOENT also if the runtime has kept no tree. */
int jit_debug_info_read_tree(const struct clr_runtime *runtime, uint64_t address, struct inline_tree *tree);
