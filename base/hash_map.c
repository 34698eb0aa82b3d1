#include "base/hash_map.h"

#include <errno.h>

#include "base/cursor.h"
#include "base/macros.h"

static int grow(struct hash_map *map)
{
    struct hash_map grown = {.count = map->count, .capacity = map->slots ? map->capacity * 2 : 16};
    grown.slots = calloc(grown.capacity, sizeof(*grown.slots));
    if (!grown.slots)
        return -ENOMEM;
    HASH_MAP_FOREACH(slot, map)
        *hash_map_slot(&grown, slot->key) = *slot;
    free(map->slots);
    *map = grown;
    return 0;
}

static int store(struct hash_map *map, struct hash_slot entry)
{
    if ((!map->slots || map->count * 3 >= map->capacity * 2) && grow(map) < 0)
        return -ENOMEM;
    struct hash_slot *slot = hash_map_slot(map, entry.key);
    map->count += !slot->number;
    *slot = entry;
    return 0;
}

int hash_map_set_number(struct hash_map *map, uint64_t key, uint64_t number)
{
    return store(map, (struct hash_slot){.key = key, .number = number});
}

int hash_map_set_pointer(struct hash_map *map, uint64_t key, void *pointer)
{
    return store(map, (struct hash_slot){.key = key, .pointer = pointer});
}

void hash_map_done(struct hash_map *map)
{
    free(map->slots);
    *map = (struct hash_map){0};
}

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed)
{
    struct cursor in = cursor_over(bytes, size);
    uint64_t hash = hash_mix(seed + size + 1);
    while (in.left >= 8)
        hash = hash_mix(hash ^ cursor_u64(&in));
    return hash_mix(hash ^ cursor_uint(&in, in.left));
}

/* Records with one hash take consecutive keys. */
int hash_map_index_record(struct hash_map *index, const void *records, size_t count, const void *record, size_t size,
                          uint32_t *ret_id)
{
    uint64_t key = hash_bytes(record, size, 0);
    for (uint64_t found; (found = hash_map_number(index, key)); key++) {
        if (memcmp((const char *)records + (found - 1) * size, record, size) == 0) {
            *ret_id = (uint32_t)found - 1;
            return 0;
        }
    }
    *ret_id = (uint32_t)count;
    return hash_map_set_number(index, key, count + 1);
}
