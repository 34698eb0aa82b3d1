#include "userspace/awaits/type_scan.h"

#include "base/clock.h"

#define MAX_SCANNED_BYTES (2048 * MIB)
#define NEAR_CODE_BYTES (32 * MIB)
#define MAX_REGIONS_NEARBY 4096
#define TYPE_HEADER_BYTES 64
#define TAIL_BYTES 128 /* a page is full if some of its last bytes are in use */

struct listing {
    struct type_scan *scan;
    const struct address_space *code;
    const struct chased_process *process;
    bool has_shared;
    uint64_t total_bytes;
};

static bool is_near_generated_code(const struct address_space *code, const struct mapping *mapping)
{
    const struct region *region = address_space_next(code, mapping->start - MIN(mapping->start, NEAR_CODE_BYTES));
    for (unsigned i = 0; region && i < MAX_REGIONS_NEARBY && region->start < mapping->end + NEAR_CODE_BYTES; i++) {
        if (!region->path)
            return true;
        region = address_space_next(code, region->end);
    }
    return false;
}

/* Types lie among the JIT's code: with W^X in shared memory, and without it in anonymous memory. */
static void list_range(void *context, const struct mapping *mapping)
{
    struct listing *listing = context;
    const bool is_shared = string_after(mapping->path, "/memfd:doublemapper");
    if (is_shared && !listing->has_shared) {
        listing->scan->left.count = listing->total_bytes = 0;
        listing->has_shared = true;
    }
    const bool is_in_heap = mapping->start - listing->process->heap_start < listing->process->heap_size;
    if (!is_shared &&
        (listing->has_shared || mapping->inode || is_in_heap || !is_near_generated_code(listing->code, mapping)))
        return;
    listing->total_bytes += mapping->end - mapping->start;
    if (listing->total_bytes <= MAX_SCANNED_BYTES)
        (void)ARRAY_PUSH(&listing->scan->left, (struct memory_range){mapping->start, mapping->end});
}

struct block_scan {
    struct link_types *types;
    size_t page_bytes;
    uint64_t now;
    uint64_t full_pages;
};

/* Gives whether the page can be left alone from now on. */
static bool take_candidate(const struct block_scan *block, uint64_t address, struct cursor bytes)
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
    return link_types_learn(block->types, address, block->now) && !candidate.is_collectible;
}

static void take_run(void *context, uint64_t address, struct cursor bytes)
{
    static const uint8_t unused[TAIL_BYTES];
    struct block_scan *block = context;
    for (size_t page = 0; page + block->page_bytes <= bytes.left; page += block->page_bytes) {
        const size_t end = page + block->page_bytes;
        bool is_full = memcmp(bytes.at + end - TAIL_BYTES, unused, TAIL_BYTES) != 0;
        for (size_t offset = page; offset < end; offset += sizeof(uint64_t))
            if (type_may_start_with(*(const uint64_t *)(bytes.at + offset)))
                is_full &= take_candidate(block, address + offset, cursor_at(bytes, offset));
        const uint64_t number = (address + page) >> __builtin_ctzl(block->page_bytes);
        block->full_pages |= (uint64_t)is_full << number % RESIDENT_BLOCK_PAGES;
    }
}

int type_scan_run(struct type_scan *scan, const struct live_process *process, const struct process_model *model,
                  struct link_types *types, uint64_t deadline)
{
    AUTO(resident_memory_close) struct resident_memory memory;
    int result = resident_memory_open(&memory, process);
    if (result == 0 && scan->left.count == 0)
        result = live_process_list_writable(process, list_range,
                                            &(struct listing){scan, &model->space, .process = &types->process});
    while (result == 0 && scan->left.count > 0) {
        struct memory_range *range = &scan->left.items[scan->left.count - 1];
        const uint64_t key = range->start / resident_memory_block_bytes(&memory);
        struct block_scan block = {types, memory.page_bytes, clock_now(), hash_map_number(&scan->full_pages, key)};
        if (block.now >= deadline)
            return 1;
        resident_memory_visit(&memory, range, block.full_pages, take_run, &block);
        if (block.full_pages)
            result = hash_map_set_number(&scan->full_pages, key, block.full_pages);
        scan->left.count -= range->start == range->end;
    }
    return result;
}

void type_scan_done(struct type_scan *scan)
{
    hash_map_done(&scan->full_pages);
    ARRAY_DONE(&scan->left);
}
