/* Writes types and parameter lists from metadata, in the notation of the runtime's perf map. */
#pragma once

#include "base/text.h"
#include "symbolizer/assembly/metadata.h"

#define SIGNATURE_MAX_NESTING 64

/* Whose tokens a ReadyToRun signature has. One of another assembly stands behind the index of that assembly. */
struct signature_scope {
    const struct metadata *metadata;
    uint32_t index; /* by which a composite image refers to `metadata`; else 0 */
};

/* The definition of the type that a signature starts with. */
struct signature_owner {
    uint32_t index; /* of its assembly, or 0 for the image's own */
    uint32_t row;   /* of TypeDef, or 0 if it is given in another way */
    bool is_primitive;
};

/* Appends one level of a type's name: `Namespace.Name`, with a backslash before each character that has a meaning. */
void signature_add_type_part(const char *name_space, const char *name, struct text *out);
/* For a row of TypeDef or TypeRef: the row of the type that it is nested in, or 0. */
uint32_t signature_enclosing_type(const struct metadata *metadata, enum metadata_table table, uint32_t row);
/* Appends `Namespace.Outer+Inner` for a row of TypeDef or TypeRef. */
bool signature_add_type_name(const struct metadata *metadata, enum metadata_table table, uint32_t row,
                             struct text *out);
/* Passes a type signature, ReadyToRun's extensions included, and appends it to `out` unless that is NULL. Types of
 * other assemblies' metadata appear as `?`. A malformed signature fails the cursor. */
void signature_read_type(struct signature_scope scope, struct cursor *in, struct text *out);
/* The same for a count and that many types, with commas between them. */
void signature_read_type_list(struct signature_scope scope, struct cursor *in, struct text *out);
struct signature_owner signature_find_owner(struct cursor type);
/* Appends `(type,type)` for the signature of a method. */
void signature_add_parameters(const struct metadata *metadata, struct cursor signature, struct text *out);
