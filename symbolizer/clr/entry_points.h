/* The native functions that managed code calls in the runtime. Its file has no symbols, but it has the tables by which
 * it finds these functions by name. */
#pragma once

#include "symbolizer/frame.h"
#include "symbolizer/native/elf_file.h"

typedef void entry_point_fn(void *context, const char *name, uint64_t function);

/* A few of the pairs are of other tables. */
void entry_points_list(const struct elf_file *file, entry_point_fn *take, void *context);
/* The name under which the function of a native frame is called, such as `Monitor_Wait`; or NULL. */
const char *entry_points_find_name(const struct frame *frame);
