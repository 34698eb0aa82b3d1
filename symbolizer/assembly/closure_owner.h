/* Finds the method that a closure or a lambda was written in, where its name has only that method's position among the
 * members of its class: for the classes of C#'s closures, and for all lambdas of Visual Basic. */
#pragma once

#include "base/text.h"
#include "symbolizer/assembly/metadata.h"

/* Appends the name of a row of TypeDef, with a level `<Method>` before the generated ones if that is found. `method` is
 * the name of one of its methods if that is what is being named, and else NULL. */
bool closure_owner_add_type(const struct metadata *metadata, uint32_t row, const char *method, struct text *out);
