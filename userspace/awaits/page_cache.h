/* Stands in front of a target for a moment, so that the many small reads of a few objects take few system calls. */
#pragma once

#include "symbolizer/target.h"

#define PAGE_CACHE_PAGES 64
#define PAGE_CACHE_PAGE_BYTES 2048

struct page_cache {
    struct target target; /* only its memory can be read */
    const struct target *source;
    uint64_t bulk_start;
    struct cursor bulk;
    uint64_t addresses[PAGE_CACHE_PAGES]; /* 0 where there is none */
    uint8_t pages[PAGE_CACHE_PAGES][PAGE_CACHE_PAGE_BYTES];
};

/* Empties it but for `bulk`, which has just been read from `start`. It must not move afterwards. */
void page_cache_reset(struct page_cache *cache, const struct target *source, uint64_t start, struct cursor bulk);
