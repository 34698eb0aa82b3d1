/* Finds a JIT method's table of IL offsets in the runtime's memory, behind the other debug data. */
#pragma once

#include "symbolizer/clr/runtime.h"

/* As debug_info_find(), for the method whose debug data is at `address`. */
bool jit_debug_info_find(const struct clr_runtime *runtime, uint64_t address, uint32_t native_offset,
                         uint32_t *ret_il_offset);
