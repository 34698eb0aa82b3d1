#include "userspace/awaits/type_scan.h"

#include "base/clock.h"

#define TAIL_BYTES 128 /* a page is full if some of its last bytes are in use */

struct block_scan {
    struct link_types *types;
    size_t page_bytes;
    uint64_t now;
    uint64_t full_pages, filled_pages;
};

/* Gives whether the page can be left alone from now on. One that had filled up by an earlier scan has no type that is
 * still being made, so what cannot be read there only looks like one. */
static bool take_candidate(const struct block_scan *block, uint64_t address, struct cursor bytes, bool was_filled)
{
    const struct type_reader *reader = &block->types->reader;
    uint8_t buffer[TYPE_HEADER_BYTES];
    if (bytes.left < sizeof(buffer))
        bytes = target_read_up_to(reader->target, address, buffer, sizeof(buffer));
    struct managed_type candidate;
    if (!type_decode(reader->layout, address, bytes, &candidate))
        return true;
    if (!link_types_want(block->types, &candidate))
        return !candidate.is_collectible;
    return link_types_learn(block->types, address, block->now) ? !candidate.is_collectible : was_filled;
}

static void take_run(void *context, uint64_t address, struct cursor bytes)
{
    static const uint8_t unused[TAIL_BYTES];
    struct block_scan *block = context;
    for (size_t page = 0; page + block->page_bytes <= bytes.left; page += block->page_bytes) {
        const size_t end = page + block->page_bytes;
        const uint64_t bit =
            (uint64_t)1 << ((address + page) >> __builtin_ctzl(block->page_bytes)) % RESIDENT_BLOCK_PAGES;
        const bool was_filled = block->filled_pages & bit && !block->types->has_collectible;
        bool is_full = memcmp(bytes.at + end - TAIL_BYTES, unused, TAIL_BYTES) != 0;
        block->filled_pages |= is_full ? bit : 0;
        for (size_t offset = page; offset < end; offset += sizeof(uint64_t))
            if (type_may_start_with(*(const uint64_t *)(bytes.at + offset)))
                is_full &= take_candidate(block, address + offset, cursor_at(bytes, offset), was_filled);
        block->full_pages |= is_full ? bit : 0;
    }
}

int type_scan_run(struct type_scan *scan, const struct live_process *process, const struct process_model *model,
                  struct link_types *types, uint64_t deadline)
{
    AUTO(resident_memory_close) struct resident_memory memory;
    int result = resident_memory_open(&memory, process);
    const struct memory_range heap = {types->process.heap_start, types->process.heap_start + types->process.heap_size};
    if (result == 0 && scan->left.ranges.count == 0)
        result = type_memory_list(process, &model->space, heap, &scan->left);
    while (result == 0 && scan->left.ranges.count > 0) {
        struct memory_range *range = &scan->left.ranges.items[scan->left.ranges.count - 1];
        const uint64_t key = range->start / resident_memory_block_bytes(&memory);
        struct block_scan block = {types, memory.page_bytes, clock_now(), hash_map_number(&scan->full_pages, key),
                                   hash_map_number(&scan->filled_pages, key)};
        if (block.now >= deadline)
            return 1;
        resident_memory_visit(&memory, range, block.full_pages, take_run, &block);
        if (block.full_pages)
            result = hash_map_set_number(&scan->full_pages, key, block.full_pages);
        if (block.filled_pages != block.full_pages && result == 0)
            result = hash_map_set_number(&scan->filled_pages, key, block.filled_pages);
        scan->left.ranges.count -= range->start == range->end;
    }
    return result;
}

void type_scan_done(struct type_scan *scan)
{
    hash_map_done(&scan->full_pages);
    hash_map_done(&scan->filled_pages);
    type_memory_done(&scan->left);
}
