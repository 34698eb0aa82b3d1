/* Writes types and parameter lists from metadata, in the notation of the runtime's perf map. */
#pragma once

#include "base/text.h"
#include "symbolizer/assembly/metadata.h"

#define SIGNATURE_MAX_NESTING 64

/* Appends one level of a type's name: `Namespace.Name`, with a backslash before each character that has a meaning. */
void signature_add_type_part(const char *name_space, const char *name, struct text *out);
/* Appends `Namespace.Outer+Inner` for a row of TypeDef or TypeRef. */
bool signature_add_type_name(const struct metadata *metadata, enum metadata_table table, uint32_t row,
                             struct text *out);
/* Passes a type signature, ReadyToRun's extensions included, and appends it to `out` unless that is NULL. Types of
 * other assemblies' metadata appear as `?`. A malformed signature fails the cursor. */
void signature_read_type(const struct metadata *metadata, struct cursor *in, struct text *out);
/* The same for a count and that many types, with commas between them. */
void signature_read_type_list(const struct metadata *metadata, struct cursor *in, struct text *out);
/* Appends `(type,type)` for the signature of a method. */
void signature_add_parameters(const struct metadata *metadata, struct cursor signature, struct text *out);
