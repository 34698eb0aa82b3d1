/* An assembly, from a file or from the target's memory: the names of its methods, and its precompiled code. */
#pragma once

#include "symbolizer/assembly/ready_to_run.h"
#include "symbolizer/frame.h"
#include "symbolizer/unwind/unwind_info.h"

struct assembly {
    struct pe_image pe;
    struct metadata metadata; /* without rows if it is damaged */
    struct r2r_image code;
    struct frame_set frames;
    const char *name;      /* from the metadata, or NULL */
    const char *file_name; /* stands for the methods that cannot be named */
};

/* `bytes` and `file_name` must outlive the assembly. */
int assembly_new(struct blob *bytes, uint64_t origin, bool is_mapped, const char *file_name,
                 struct assembly **ret_assembly);
void assembly_free(struct assembly *assembly);
/* Its memory, apart from what the allowance of its bytes pays for. */
size_t assembly_bytes(const struct assembly *assembly);

/* Fills a cleared `name` for a row of MethodDef. */
bool assembly_name_method(const struct assembly *assembly, uint32_t row, struct frame_name *name);
/* The precompiled function at `address`, in an image loaded at `base`, and its method's frame. False in the thunks
 * between the functions. */
bool assembly_find_function(struct assembly *assembly, uint64_t base, uint64_t address,
                            struct managed_function *ret_function, struct frame **ret_frame);
