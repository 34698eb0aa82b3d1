/* The precompiled code of a ReadyToRun image: its functions, and which method each belongs to. */
#pragma once

#include "symbolizer/assembly/metadata.h"
#include "symbolizer/unwind/unwind_info.h"

enum r2r_role {
    R2R_FUNCLET, /* what no table lists belongs to the function before it */
    R2R_METHOD,
    R2R_INSTANCE, /* of a generic method, or of a method of a generic type */
    R2R_COLD_PART,
};

struct r2r_owner {
    uint32_t role : 2;
    uint32_t value : 30; /* a MethodDef row; the RVA of a signature; the index of the hot part */
};

/* What the signature of an instantiation says. */
struct r2r_instance {
    bool is_foreign; /* the row is in another assembly's metadata */
    enum metadata_table table;
    uint32_t row;
    struct cursor owner_type;       /* failed if absent */
    struct cursor method_arguments; /* a count and types; failed if absent */
};

struct r2r_image {
    const struct pe_image *pe;
    uint32_t function_count;
    bool is_indexed;
    uint16_t major_version;
    struct pe_directory debug_info;
    struct r2r_owner *owners; /* by function; NULL if the image's tables are missing or damaged */
};

/* `pe` must outlive the image. One without precompiled code has no functions. */
void r2r_image_init(struct r2r_image *image, const struct pe_image *pe);
void r2r_image_done(struct r2r_image *image);

bool r2r_image_find_function(const struct r2r_image *image, uint32_t rva, uint32_t *ret_index);
struct runtime_function r2r_image_function(const struct r2r_image *image, uint32_t index);
/* The function that is the body of the method that function `index` is part of; `index` itself if that is unknown. The
 * first call reads the image's tables of entry points. */
uint32_t r2r_image_find_body(struct r2r_image *image, uint32_t index, bool *ret_is_funclet);
bool r2r_image_read_instance(const struct r2r_image *image, uint32_t rva, struct r2r_instance *ret_instance);
/* The row of MethodDef and the IL offset that the code at an RVA came from. */
bool r2r_image_find_il(struct r2r_image *image, uint32_t rva, uint32_t *ret_row, uint32_t *ret_il_offset);
