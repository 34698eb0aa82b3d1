/* The executable mappings of a process. The kernel reports no unmapping, so a region stays until another covers it. */
#pragma once

#include "symbolizer/module.h"

#define ADDRESS_SPACE_MAX_REGIONS 262144

struct region {
    uint64_t start, end;
    uint64_t file_offset;
    struct module *module; /* NULL for generated code, and for a file that cannot be opened */
    const char *path;      /* NULL for generated code */
};

/* A zeroed address space is empty. */
struct address_space {
    ARRAY(struct region) regions; /* by start, without overlap; no two of generated code touch */
};

/* Returns 1 if code of a file has been covered by other code or the reverse, so that what was known of the range is
 * wrong; else 0, or a negative errno. */
int address_space_add(struct address_space *space, const struct region *added);
/* Regions stay valid until the next is added. */
const struct region *address_space_find(const struct address_space *space, uint64_t address);
/* The first region that ends above `address`, or NULL. */
const struct region *address_space_next(const struct address_space *space, uint64_t address);
void address_space_done(struct address_space *space);

static inline uint64_t region_file_offset(const struct region *region, uint64_t address)
{
    return region->file_offset + (address - region->start);
}
