/* The name of a method as its author wrote it: closures, state machines, lambdas and local functions are shown under
 * the method that they are in. */
#pragma once

#include "base/text.h"

/* Appends `Namespace.Type.Method`. `type` is in the notation that generated_names.h describes. */
void method_name_add(const char *type, const char *method, struct text *out);
/* Appends Mono's spelling of a type or a method in the runtime's notation, without its generic arguments. */
void method_name_add_from_mono(const char *start, const char *end, struct text *out);
