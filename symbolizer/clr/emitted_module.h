/* Metadata that is in no image, but grows in chains of segments in the runtime's memory: that of an assembly which
 * Reflection.Emit builds, and that of one which a hot reload has changed. */
#pragma once

#include "symbolizer/assembly/metadata.h"
#include "symbolizer/clr/method_desc.h"
#include "symbolizer/frame.h"

/* Fills a cleared `name`. */
bool emitted_module_name_method(const struct clr_runtime *runtime, const struct method_desc *method,
                                struct frame_name *name);
/* Appends the name of a row of TypeDef, and that of the assembly to `assembly` unless that is NULL. */
bool emitted_module_add_type(const struct clr_runtime *runtime, uint64_t module, uint32_t row, struct text *name,
                             struct text *assembly);
/* Whether a hot reload has given the method other IL than it has in `image`, the metadata of its module's file. */
bool emitted_module_has_edited(const struct clr_runtime *runtime, const struct method_desc *method,
                               const struct metadata *image);
