#include "userspace/process/type_memory.h"

#define MAX_SCANNED_BYTES (2048 * MIB)
#define NEAR_CODE_BYTES (32 * MIB)
#define MAX_REGIONS_NEARBY 4096

struct listing {
    struct type_memory *memory;
    const struct address_space *code;
    struct memory_range heap;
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
        listing->memory->ranges.count = listing->total_bytes = 0;
        listing->has_shared = true;
    }
    const bool is_in_heap = mapping->start >= listing->heap.start && mapping->start < listing->heap.end;
    if (!is_shared &&
        (listing->has_shared || mapping->inode || is_in_heap || !is_near_generated_code(listing->code, mapping)))
        return;
    listing->total_bytes += mapping->end - mapping->start;
    if (listing->total_bytes <= MAX_SCANNED_BYTES)
        (void)ARRAY_PUSH(&listing->memory->ranges, (struct memory_range){mapping->start, mapping->end});
}

int type_memory_list(const struct live_process *process, const struct address_space *code, struct memory_range heap,
                     struct type_memory *memory)
{
    return live_process_list_writable(process, list_range, &(struct listing){memory, code, .heap = heap});
}

void type_memory_done(struct type_memory *memory)
{
    ARRAY_DONE(&memory->ranges);
}
