/* The range of addresses that the collector has reserved for its heap. */
#pragma once

#include "symbolizer/clr/runtime.h"

/* The addresses of the runtime's two variables for it. Zeroed until they are found. */
struct heap_range_variables {
    uint64_t lowest, highest;
};

/* Reads through `target`, and finds the variables first if need be. False until the collector has started. */
bool heap_range_read(const struct clr_runtime *runtime, const struct target *target,
                     struct heap_range_variables *variables, uint64_t *ret_start, uint64_t *ret_end);
