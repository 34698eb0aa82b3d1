/* The managed code of a Native AOT file: its functions, their frames and their names. The rest of the file is native.
 */
#pragma once

#include "symbolizer/aot/aot_types.h"
#include "symbolizer/native/native_image.h"

/* Follows the name of a file that has no names. */
#define AOT_ADVICE_FOR_NAMES                                                                                           \
    "has no table of its methods: publish it without <StackTraceSupport>false</StackTraceSupport>, or put its .dbg "   \
    "file beside it"

struct aot_image {
    struct native_image *native;
    const struct aot_file *file;
    bool has_read_methods, has_found_start_up;
    struct aot_methods methods;
    struct hash_map start_up; /* by their addresses: the functions that the compiler puts between main() and Main() */
    struct frame_set frames;
};

/* A method's body or one of its funclets. */
struct aot_function {
    uint64_t start, end;
    struct frame *frame; /* of its method */
    bool is_funclet;

    /* Where there is runtime async. */
    uint32_t method_key; /* equal for a method and its thunks */
    bool is_thunk;
    bool is_generated;    /* by the compiler, without a name */
    bool resumes_methods; /* what it calls, if that is generated, is the stub that resumes an async method */
};

/* Both must outlive the image. */
int aot_image_new(struct native_image *native, const struct aot_file *file, struct aot_image **ret_image);
void aot_image_free(struct aot_image *image);
/* Its memory, apart from what the file's allowance pays for. */
size_t aot_image_bytes(const struct aot_image *image);

/* Addresses are in the file's own address space. False outside the managed code. The bounds are 0 if it has no table.
 */
bool aot_image_find_function(struct aot_image *image, struct aot_instance instance, uint64_t address,
                             struct aot_function *ret_function);
/* Reads them on first use. */
const struct aot_methods *aot_image_tables(struct aot_image *image);
