/* Finds the address ranges, overlapping or not, that may hold an address. A range is filed under the one or two
 * blocks that it touches, in a grid whose block size suits it, so adding and finding take constant time. */
#pragma once

#include <stdbool.h>

#include "base/array.h"
#include "base/hash_map.h"

struct range_link {
    uint32_t value;
    uint32_t older; /* index + 1 */
};

struct range_index {
    struct hash_map newest_by_block;
    ARRAY(struct range_link) links;
    unsigned used_grids;
};

/* The state of one search. Set `address`, and leave the rest zero. */
struct range_search {
    uint64_t address;
    unsigned next_grid;
    uint32_t link;
};

int range_index_add(struct range_index *index, uint64_t start, uint32_t size, uint32_t value);
/* The next candidate, which the caller tests against its own range. Within one grid the newest comes first. */
bool range_index_next(const struct range_index *index, struct range_search *search, uint32_t *ret_value);
void range_index_done(struct range_index *index);

/* Passes over the older candidates of the grid that gave the last one. */
static inline void range_search_skip_older(struct range_search *search)
{
    search->link = 0;
}
