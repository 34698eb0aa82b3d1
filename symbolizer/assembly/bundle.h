/* The table of contents of a single-file application: the files that follow its host program. */
#pragma once

#include "base/blob.h"

struct bundled_file {
    uint64_t offset, size;
    uint64_t packed_size; /* 0 unless it is compressed */
};

/* Where in the file the table is, as the host's .data section says; 0 if it is no bundle. */
uint64_t bundle_find_contents(struct cursor host_data);
bool bundle_find_file(struct blob *bytes, uint64_t contents, const char *name, struct bundled_file *ret_file);
/* The content of a compressed file. Its memory is taken from the allowance of `bytes`. */
int bundle_unpack(struct blob *bytes, const struct bundled_file *file, struct blob **ret_content);
