#include "userspace/awaits/page_cache.h"

#include "base/hash_map.h"

/* The bytes from `address` to the end of what is held with it. */
static struct cursor find_bytes(struct page_cache *cache, uint64_t address)
{
    if (address - cache->bulk_start < cache->bulk.left)
        return cursor_at(cache->bulk, address - cache->bulk_start);
    const uint64_t page = address - address % PAGE_CACHE_PAGE_BYTES;
    const size_t slot = hash_mix(page) % PAGE_CACHE_PAGES;
    if (cache->addresses[slot] != page)
        cache->addresses[slot] =
            target_read(cache->source, page, cache->pages[slot], PAGE_CACHE_PAGE_BYTES) < 0 ? 0 : page;
    return cache->addresses[slot] ? cursor_at(cursor_over(cache->pages[slot], PAGE_CACHE_PAGE_BYTES), address - page)
                                  : cursor_failed();
}

static ssize_t read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
    size_t done = 0;
    while (done < size && address + done >= PAGE_CACHE_PAGE_BYTES) {
        const struct cursor bytes = find_bytes(context, address + done);
        if (bytes.failed)
            break;
        memcpy((uint8_t *)buffer + done, bytes.at, MIN(bytes.left, size - done));
        done += MIN(bytes.left, size - done);
    }
    return (ssize_t)done;
}

void page_cache_reset(struct page_cache *cache, const struct target *source, uint64_t start, struct cursor bulk)
{
    cache->target = (struct target){.context = cache, .read_memory = read_memory};
    cache->source = source;
    cache->bulk_start = start;
    cache->bulk = bulk;
    memset(cache->addresses, 0, sizeof(cache->addresses));
}
