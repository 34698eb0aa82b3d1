/* The precompiled code of a ReadyToRun image: its functions, and which method each belongs to. */
#pragma once

#include "symbolizer/assembly/signature.h"
#include "symbolizer/unwind/unwind_info.h"

#define R2R_NO_COMPONENT UINT32_MAX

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
    uint32_t assembly; /* the index of the one whose metadata has the row, or 0 for the image's own */
    bool is_slot;      /* `row` is no row */
    bool is_async_variant;
    struct signature_owner owner;
    enum metadata_table table;
    uint32_t row;
    struct cursor owner_type;       /* failed if absent */
    struct cursor method_arguments; /* a count and types; failed if absent */
};

/* Zero if absent. */
struct r2r_sections {
    struct pe_directory methods, debug_info, instances, manifest, components, component_ids, cold_parts;
};

struct r2r_image {
    const struct pe_image *pe;
    uint32_t function_count;
    bool has_read_header, is_indexed;
    uint16_t major_version, minor_version;
    struct r2r_sections sections;
    struct r2r_owner *owners; /* by function; NULL if the image's tables are missing or damaged */
    uint32_t core_library;    /* the component that owns the primitive types, for the assembly to set */
    uint16_t *components;     /* by function, for those of R2R_METHOD in a composite image */
};

/* `pe` must outlive the image. One without precompiled code has no functions. */
void r2r_image_init(struct r2r_image *image, const struct pe_image *pe);
void r2r_image_done(struct r2r_image *image);

/* Each of these two does its work once, and is called by the functions that need it. */
void r2r_image_read_header(struct r2r_image *image);
bool r2r_image_index(struct r2r_image *image);

bool r2r_image_find_function(const struct r2r_image *image, uint32_t rva, uint32_t *ret_index);
struct runtime_function r2r_image_function(const struct r2r_image *image, uint32_t index);
/* The function that is the body of the method that function `index` is part of; `index` itself if that is unknown. */
uint32_t r2r_image_find_body(struct r2r_image *image, uint32_t index, bool *ret_is_funclet);
bool r2r_image_read_instance(const struct r2r_image *image, uint32_t rva, struct r2r_instance *ret_instance);
/* The IL offset that the code at an RVA came from. */
bool r2r_image_find_il(struct r2r_image *image, uint32_t rva, uint32_t *ret_il_offset);

/* These hold once the header has been read. The count is 0 unless the image is composite. */
bool r2r_image_has_runtime_async(const struct r2r_image *image);
uint32_t r2r_image_component_count(const struct r2r_image *image);
struct cursor r2r_image_component_id(const struct r2r_image *image, uint32_t component);
/* The component that has the metadata of a body, or R2R_NO_COMPONENT. */
uint32_t r2r_image_find_component(const struct r2r_image *image, uint32_t body);
