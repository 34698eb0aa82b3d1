/* The native functions that managed code calls in the runtime. Its file has no symbols, but it has the tables by which
 * it finds these functions by name. */
#pragma once

#include "symbolizer/frame.h"

/* The name under which the function of a native frame is called, such as `Monitor_Wait`; or NULL. */
const char *entry_points_find_name(const struct frame *frame);
