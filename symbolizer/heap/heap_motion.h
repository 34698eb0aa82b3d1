/* How to tell from outside that the collector may be moving objects. */
#pragma once

#include "symbolizer/clr/runtime.h"

/* The address of a 32-bit count that is above 0 from the end of a collection's marking to the end of its compacting.
 * Gives 0 until the collector has started, and for one that does not describe itself to debuggers in the known way. */
uint64_t heap_motion_find_count(const struct clr_runtime *runtime, const struct target *target);
