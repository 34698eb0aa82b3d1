/* A hash table from 64-bit keys to a number or a pointer. Zero stands for "no value". A zeroed map is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct hash_slot {
    uint64_t key;
    union {
        uint64_t number;
        void *pointer;
    };
};

struct hash_map {
    struct hash_slot *slots;
    size_t count;
    size_t capacity; /* a power of two */
};

#define HASH_MAP_FOREACH(slot, map)                                                                                    \
    for (struct hash_slot * (slot) = (map)->slots; (slot) && (slot) < (map)->slots + (map)->capacity; (slot)++)        \
        if ((slot)->number)

static inline uint64_t hash_mix(uint64_t value)
{
    const unsigned __int128 product = (unsigned __int128)value * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The slot that holds `key`, or the empty one where it belongs. The map must have slots. */
static inline struct hash_slot *hash_map_slot(const struct hash_map *map, uint64_t key)
{
    size_t index = hash_mix(key) & (map->capacity - 1);
    while (map->slots[index].number && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

static inline uint64_t hash_map_number(const struct hash_map *map, uint64_t key)
{
    return map->slots ? hash_map_slot(map, key)->number : 0;
}

static inline void *hash_map_pointer(const struct hash_map *map, uint64_t key)
{
    return map->slots ? hash_map_slot(map, key)->pointer : NULL;
}

static inline size_t hash_map_bytes(const struct hash_map *map)
{
    return map->capacity * sizeof(*map->slots);
}

/* Both replace an earlier value. The value must not be zero. */
int hash_map_set_number(struct hash_map *map, uint64_t key, uint64_t number);
int hash_map_set_pointer(struct hash_map *map, uint64_t key, void *pointer);
/* For a map that indexes an array of `count` records, by their bytes. Gives the index of the one that equals `record`;
 * or notes that `record` is about to be appended, and gives `count`. */
int hash_map_index_record(struct hash_map *index, const void *records, size_t count, const void *record, size_t size,
                          uint32_t *ret_id);
void hash_map_done(struct hash_map *map);

/* Pass an earlier result as `seed` to hash several pieces. */
uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);
