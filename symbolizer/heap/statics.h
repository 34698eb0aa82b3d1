/* The ways into a live heap that start from a name: a type of a module, and an object in one of its static fields. */
#pragma once

#include "symbolizer/heap/types.h"

/* `name` is as type_add_name() gives it. False unless the runtime has loaded that type. The module must be one that is
 * never unloaded. */
bool statics_find_type(const struct type_reader *reader, uint64_t module, const char *name,
                       struct managed_type *ret_type);
/* `slot` is where the field has its reference, or that to the box of its struct. Returning false ends the visit. */
typedef bool static_field_fn(void *context, const char *name, uint64_t slot);

/* Visits the static fields of a type that refer to objects, apart from thread-static ones. On .NET 8 it finds none in
 * an assembly that can be unloaded. */
void statics_visit(const struct type_reader *reader, const struct managed_type *type, static_field_fn *visit,
                   void *context);
/* What a static field refers to, or 0. Check the object's type before using it. */
uint64_t statics_read_object(const struct type_reader *reader, const struct managed_type *type, const char *name);
