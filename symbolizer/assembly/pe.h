/* The PE container of an assembly, as it lies in a file or as the runtime has mapped it. */
#pragma once

#include "base/blob.h"

#define PE_MAX_SECTIONS 32

struct pe_directory {
    uint32_t rva, size;
};

struct pe_section {
    uint32_t rva, size, file_offset;
};

struct pe_image {
    struct blob *bytes;
    uint64_t origin; /* where in `bytes` the image starts: not 0 in a single-file application */
    bool is_mapped;
    unsigned section_count;
    struct pe_section sections[PE_MAX_SECTIONS];
    struct pe_directory exceptions, debug, metadata, native_header; /* zero if absent */
};

/* `bytes` must outlive the image. -ENOEXEC if it is no PE image, -EBADMSG if it is a damaged one. */
int pe_image_init(struct pe_image *image, struct blob *bytes, uint64_t origin, bool is_mapped);
/* Up to `size` bytes at an RVA, cut at the end of the section. */
struct cursor pe_image_read(const struct pe_image *image, uint64_t rva, uint64_t size);
/* File offsets count from the image's origin. */
bool pe_image_rva_of_offset(const struct pe_image *image, uint64_t file_offset, uint32_t *ret_rva);
bool pe_image_offset_of_rva(const struct pe_image *image, uint64_t rva, uint64_t *ret_file_offset);
struct pe_directory pe_directory_read(struct cursor *in);
