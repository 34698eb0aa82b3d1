#include "base/range_index.h"

enum {
    GRID_COUNT = 7
}; /* blocks of 256 bytes to 4 GB */

static unsigned block_bits(unsigned grid)
{
    return 8 + 4 * grid;
}

static uint64_t block_key(unsigned grid, uint64_t address)
{
    return (address >> block_bits(grid)) << 3 | grid;
}

static int link_block(struct range_index *index, uint64_t key, uint32_t value)
{
    const struct range_link link = {value, (uint32_t)hash_map_number(&index->newest_by_block, key)};
    if (ARRAY_PUSH(&index->links, link) < 0)
        return -ENOMEM;
    return hash_map_set_number(&index->newest_by_block, key, index->links.count);
}

int range_index_add(struct range_index *index, uint64_t start, uint32_t size, uint32_t value)
{
    unsigned grid = 0;
    while (size > (uint64_t)1 << block_bits(grid))
        grid++;
    index->used_grids |= 1U << grid;

    const uint64_t first = block_key(grid, start);
    const uint64_t last = block_key(grid, start + (size ? size - 1 : 0));
    const int result = link_block(index, first, value);
    return result < 0 || last == first ? result : link_block(index, last, value);
}

bool range_index_next(const struct range_index *index, struct range_search *search, uint32_t *ret_value)
{
    while (!search->link) {
        if (search->next_grid == GRID_COUNT)
            return false;
        const unsigned grid = search->next_grid++;
        if (index->used_grids & 1U << grid)
            search->link = (uint32_t)hash_map_number(&index->newest_by_block, block_key(grid, search->address));
    }
    const struct range_link *link = &index->links.items[search->link - 1];
    search->link = link->older;
    *ret_value = link->value;
    return true;
}

void range_index_done(struct range_index *index)
{
    hash_map_done(&index->newest_by_block);
    ARRAY_DONE(&index->links);
    index->used_grids = 0;
}
