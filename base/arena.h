/* Many small objects with one lifetime. A zeroed arena is empty. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_block *newest;
    size_t free_bytes;  /* in the newest block */
    size_t total_bytes; /* of all blocks */
};

/* Zeroed memory, aligned to eight bytes, or NULL. */
void *arena_alloc(struct arena *arena, size_t size);
/* A copy of `size` bytes with a NUL behind them, or NULL. */
void *arena_copy(struct arena *arena, const void *bytes, size_t size);
void arena_done(struct arena *arena);
