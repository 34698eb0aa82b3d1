/* An assembly, from a file or from the target's memory: the names of its methods, and its precompiled code.
 *
 * A composite image is read as an assembly too. It has the code of many others, its components, and they keep the
 * metadata that names it. */
#pragma once

#include "symbolizer/assembly/ready_to_run.h"
#include "symbolizer/frame.h"
#include "symbolizer/unwind/unwind_info.h"

struct assembly {
    struct pe_image pe;
    struct metadata metadata; /* without rows if it is damaged */
    struct r2r_image code;
    struct frame_set frames;
    struct hash_map kept_names; /* by the key of the frame */
    struct arena storage;       /* of those, and of its own name */
    struct hash_map components; /* by their index, as far as they have been found */
    const char *name;           /* from the metadata, or NULL */
    const char *file_name;      /* of the file that holds it */
};

/* The method that some precompiled code belongs to. */
struct precompiled_method {
    const struct assembly *assembly; /* that has its metadata: the image itself, or a component */
    uint32_t row;                    /* of MethodDef */
    bool is_async_body;              /* it is called as the runtime calls an async method, and returns no Task */
    bool is_async_thunk;             /* it only calls the same method in the other way */
};

/* `bytes` and `file_name` must outlive the assembly. */
int assembly_new(struct blob *bytes, uint64_t origin, bool is_mapped, const char *file_name,
                 struct assembly **ret_assembly);
void assembly_free(struct assembly *assembly);
/* Its memory, apart from what the allowance of its bytes pays for. */
size_t assembly_bytes(const struct assembly *assembly);
/* Copies the names of its frames so far. It then needs none of the pages that it has read. */
void assembly_keep_names(struct assembly *assembly);
/* Appends the name of its own file, even if it is inside a single-file application. */
void assembly_add_file_name(const struct assembly *assembly, struct text *out);

/* Fills a cleared `name` for a row of MethodDef. */
bool assembly_name_method(const struct assembly *assembly, uint32_t row, struct frame_name *name);
/* The precompiled function at `address`, in an image loaded at `base`, and its method's frame, whose key is the index
 * of the method's body. False between the functions. */
bool assembly_find_function(struct assembly *assembly, uint64_t base, uint64_t address,
                            struct managed_function *ret_function, struct frame **ret_frame);
bool assembly_identify(const struct assembly *assembly, uint32_t body, struct precompiled_method *ret_method);
/* The number of its precompiled methods that cannot be named, even once all its components have been found. */
uint32_t assembly_count_nameless(struct assembly *assembly);
/* The frame of code in the image that no table accounts for. */
struct frame *assembly_unknown_frame(struct assembly *assembly);

/* The simple name of a component, or NULL. */
const char *assembly_component_name(const struct assembly *composite, uint32_t index);
/* -ESTALE if `component` is not the very build that the image was made of. It must outlive the image. */
int assembly_adopt_component(struct assembly *composite, uint32_t index, const struct assembly *component);
