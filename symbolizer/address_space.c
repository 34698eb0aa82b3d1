#include "symbolizer/address_space.h"

static size_t first_ending_above(const struct address_space *space, uint64_t address)
{
    size_t low = 0;
    for (size_t high = space->regions.count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (space->regions.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool holds_same_code(const struct region *old, const struct region *new)
{
    return old->module == new->module && !old->path == !new->path &&
           (!old->path || region_file_offset(old, new->start) == new->file_offset);
}

/* A runtime makes a code heap executable some pages at a time, and an instruction may lie across two such pieces. */
static struct region join_generated(const struct address_space *space, struct region region)
{
    const struct region *left = region.start > 0 ? address_space_find(space, region.start - 1) : NULL;
    const struct region *right = address_space_find(space, region.end);
    if (!region.path && left && !left->path)
        region.start = left->start;
    if (!region.path && right && !right->path)
        region.end = right->end;
    return region;
}

int address_space_add(struct address_space *space, const struct region *added)
{
    if (added->end <= added->start || space->regions.count >= ADDRESS_SPACE_MAX_REGIONS)
        return -EINVAL;
    const struct region joined = join_generated(space, *added);
    const struct region *region = &joined;
    if (ARRAY_RESERVE(&space->regions, space->regions.count + 2) < 0)
        return -ENOMEM;
    struct region *regions = space->regions.items;
    const size_t first = first_ending_above(space, region->start);
    size_t end = first;
    bool is_changed = false;
    for (; end < space->regions.count && regions[end].start < region->end; end++)
        is_changed |= !holds_same_code(&regions[end], region);

    /* The overlapped regions give way to what sticks out on the left, the new one, and what sticks out on the right. */
    struct region pieces[3];
    size_t count = 0;
    if (end > first && regions[first].start < region->start) {
        pieces[count] = regions[first];
        pieces[count++].end = region->start;
    }
    pieces[count++] = *region;
    if (end > first && regions[end - 1].end > region->end) {
        pieces[count] = regions[end - 1];
        pieces[count].file_offset = region_file_offset(&regions[end - 1], region->end);
        pieces[count++].start = region->end;
    }
    memmove(regions + first + count, regions + end, (space->regions.count - end) * sizeof(*regions));
    memcpy(regions + first, pieces, count * sizeof(*regions));
    space->regions.count += count - (end - first);
    return is_changed;
}

const struct region *address_space_next(const struct address_space *space, uint64_t address)
{
    const size_t index = first_ending_above(space, address);
    return index < space->regions.count ? &space->regions.items[index] : NULL;
}

const struct region *address_space_find(const struct address_space *space, uint64_t address)
{
    const struct region *region = address_space_next(space, address);
    return region && region->start <= address ? region : NULL;
}

void address_space_note_gone(struct address_space *space, const struct address_space *current, uint64_t time)
{
    ARRAY_FOREACH(region, &space->regions) {
        const struct region *left_over = address_space_next(current, region->start);
        if (left_over && left_over->start < region->end)
            region->gone_by = 0;
        else if (!region->gone_by)
            region->gone_by = time;
    }
}

size_t address_space_remove_gone(struct address_space *space, uint64_t time)
{
    const size_t count = space->regions.count;
    space->regions.count = 0;
    for (size_t i = 0; i < count; i++)
        if (!region_is_gone(&space->regions.items[i], time))
            space->regions.items[space->regions.count++] = space->regions.items[i];
    return count - space->regions.count;
}

void address_space_done(struct address_space *space)
{
    ARRAY_DONE(&space->regions);
}
