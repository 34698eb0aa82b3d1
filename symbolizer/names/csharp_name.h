/* Undoes what the C# compiler does to names: closures, state machines, lambdas, local functions and file-local types
 * are shown under the method that the developer wrote. */
#pragma once

#include "base/text.h"

/* Appends `Namespace.Type.Method`. `type` is in the runtime's notation: Namespace.Outer`1+Inner[Arguments]. */
void csharp_name_add(const char *type, const char *method, struct text *out);
/* Appends Mono's spelling of a type or a method in the runtime's notation, without its generic arguments. */
void csharp_name_add_from_mono(const char *start, const char *end, struct text *out);
