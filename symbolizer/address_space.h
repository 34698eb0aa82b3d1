/* The executable mappings of a process. The kernel reports no unmapping, so a region stays until another covers it,
 * or until it is missed in a new list of the mappings. */
#pragma once

#include "symbolizer/module.h"

#define ADDRESS_SPACE_MAX_REGIONS 262144

struct region {
    uint64_t start, end;
    uint64_t file_offset;
    struct module *module; /* NULL for generated code, and for a file that cannot be opened */
    const char *path;      /* NULL for generated code */
    uint64_t gone_by;      /* when it was found to be unmapped, or 0 */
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
/* Notes the regions of which nothing is left in `current`, a list that was made by `time`. */
void address_space_note_gone(struct address_space *space, const struct address_space *current, uint64_t time);
/* Removes the regions that were gone by `time`, and gives their number. */
size_t address_space_remove_gone(struct address_space *space, uint64_t time);
void address_space_done(struct address_space *space);

static inline bool region_is_gone(const struct region *region, uint64_t time)
{
    return region->gone_by && region->gone_by <= time;
}

static inline uint64_t region_file_offset(const struct region *region, uint64_t address)
{
    return region->file_offset + (address - region->start);
}
