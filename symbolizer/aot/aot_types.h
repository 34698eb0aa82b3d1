/* Names the type of an object in a Native AOT process, whose events give only the address of its MethodTable. */
#pragma once

#include "symbolizer/aot/aot_image.h"

/* Appends the name in the runtime's notation, without generic arguments; or nothing, if the file does not have it. */
void aot_types_add_name(struct aot_image *image, const struct target *target, uint64_t load_bias, uint64_t type,
                        struct text *out);
