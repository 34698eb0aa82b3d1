/* Reads much of a process's memory, but only the pages that are resident. Reading the others would bring them in from
 * swap, or make the kernel allocate them, at the process's cost. */
#pragma once

#include "userspace/process/live_process.h"

#define RESIDENT_BLOCK_PAGES 64

struct memory_range {
    uint64_t start, end;
};

struct resident_memory {
    struct target target;
    pid_t pid;
    int page_map_fd;
    size_t page_bytes;
    uint8_t *buffer;
    uint64_t read_bytes, swapped_bytes;
};

#define RESIDENT_MEMORY_CLOSED ((struct resident_memory){.page_map_fd = -1})

/* `bytes` are aligned, and end with a page. */
typedef void resident_run_fn(void *context, uint64_t address, struct cursor bytes);

/* It must be closed after a failure too. */
int resident_memory_open(struct resident_memory *memory, const struct live_process *process);
void resident_memory_close(struct resident_memory *memory);

/* Blocks are aligned to their size. */
static inline uint64_t resident_memory_block_bytes(const struct resident_memory *memory)
{
    return RESIDENT_BLOCK_PAGES * memory->page_bytes;
}

/* Visits what `range` has of the block in which it starts, and takes that off the range. `skipped` has a bit for each
 * page of the block that is not wanted. The range may start at any word. */
void resident_memory_visit(struct resident_memory *memory, struct memory_range *range, uint64_t skipped,
                           resident_run_fn *visit, void *context);
