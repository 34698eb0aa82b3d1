/* From a MethodDesc in the runtime's memory to what names the method: a module and a row of its metadata, or the name
 * that a dynamic method carries. */
#pragma once

#include "symbolizer/clr/runtime.h"

struct method_desc {
    uint64_t dynamic_name; /* the address of its UTF-8 name, if it is a dynamic method; the rest is then zero */
    uint64_t module;
    uint32_t method_row, type_row;
    bool is_async_thunk; /* the runtime has made it, to call the method of that row in the other calling convention */
};

/* A module's PE image in the target's memory. */
struct module_image {
    uint64_t base;
    uint32_t size;
    bool is_mapped; /* section by section, and not as in the file */
};

int method_desc_read(const struct clr_runtime *runtime, uint64_t address, struct method_desc *ret_method);
/* The module whose metadata has the type at `address`. `type` holds the first bytes of that. */
uint64_t method_desc_type_module(const struct clr_layout *layout, const struct target *target, uint64_t address,
                                 struct cursor type);
/* Whether that is another than the one in those bytes, as it may be up to .NET 8. */
bool method_desc_type_has_other_module(const struct clr_layout *layout, struct cursor type);
/* Up to .NET 8: the offset of what follows all slots of a type, which for a generic one starts with its statics. */
uint64_t method_desc_type_extras(const struct clr_layout *layout, struct cursor type);
/* -ENOENT for a module that Reflection.Emit made, which has no image. */
int method_desc_module_image(const struct clr_runtime *runtime, uint64_t module, struct module_image *ret_image);
