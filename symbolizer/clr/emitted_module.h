/* Names for the methods of an assembly that Reflection.Emit builds. It has no image: its tables and strings grow in
 * chains of segments in the runtime's memory. */
#pragma once

#include "symbolizer/clr/method_desc.h"
#include "symbolizer/frame.h"

/* Fills a cleared `name`. */
bool emitted_module_name_method(const struct clr_runtime *runtime, const struct method_desc *method,
                                struct frame_name *name);
