#include "base/arena.h"

#include <stdint.h>
#include <string.h>

#include "base/macros.h"

struct arena_block {
    struct arena_block *older;
    uint8_t bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = (size + 7) & ~(size_t)7;
    if (!arena->newest || size > arena->free_bytes) {
        /* Blocks grow with the arena, so that the many small arenas stay small. */
        const size_t capacity = MAX(size, MIN(arena->total_bytes + 512, 64 * KIB));
        struct arena_block *block = calloc(1, sizeof(*block) + capacity);
        if (!block)
            return NULL;
        block->older = arena->newest;
        arena->newest = block;
        arena->free_bytes = capacity;
        arena->total_bytes += capacity;
    }
    arena->free_bytes -= size;
    return arena->newest->bytes + arena->free_bytes;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    void *copy = arena_alloc(arena, size + 1);
    if (copy && size > 0)
        memcpy(copy, bytes, size);
    return copy;
}

void arena_done(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    *arena = (struct arena){0};
}
