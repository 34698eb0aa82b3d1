/* The type that a MethodTable in a Native AOT process stands for. The file's own table has no arrays and no
 * instantiations, so for those the MethodTable is read, which is whole only in memory. */
#pragma once

#include "symbolizer/aot/aot_methods.h"

/* A file as one process has loaded it. */
struct aot_instance {
    const struct target *target;
    uint64_t load_bias;
};

/* The token of the type at an address of the process, or of its generic definition; or 0. */
uint32_t aot_types_find_token(const struct aot_methods *tables, struct aot_instance instance, uint64_t type);
/* Appends the name in the runtime's notation, without generic arguments; or nothing, if the file does not have it. */
void aot_types_add_name(const struct aot_methods *tables, struct aot_instance instance, uint64_t type,
                        struct text *out);
