/* The whole name of any type of a live runtime, with its outer types and its arguments. */
#pragma once

#include "symbolizer/heap/types.h"

/* Appends `[Assembly] Namespace.Outer`1+Inner[Argument][]`, or nothing if any part cannot be read. An array counts for
 * the assembly of its elements, and the task of an async method for that of the method. */
bool type_text_add(const struct type_reader *reader, uint64_t handle, struct text *out);
