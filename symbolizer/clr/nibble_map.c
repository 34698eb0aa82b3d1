#include "symbolizer/clr/nibble_map.h"

#include "base/macros.h"

enum {
    NIBBLES_PER_WORD = 8,
    BYTES_PER_NIBBLE = 32,
    BYTES_PER_WORD = NIBBLES_PER_WORD * BYTES_PER_NIBBLE,
    MAX_METHOD_BYTES = 16 << 20,
};

/* From .NET 10 on, a word that lies wholly inside a method points at the method's start. */
static bool is_pointer(uint32_t word)
{
    return (word & 15) > 8;
}

/* The start that a nibble records, from the map's base; UINT64_MAX if it records none. The first nibble is the highest.
 */
static uint64_t start_of_nibble(uint32_t word, uint64_t word_index, unsigned nibble)
{
    const uint64_t value = word >> 4 * (NIBBLES_PER_WORD - 1 - nibble) & 15;
    return value ? word_index * BYTES_PER_WORD + (uint64_t)nibble * BYTES_PER_NIBBLE + 4 * value - 4 : UINT64_MAX;
}

/* The last start, at or before `limit`, that a word records. Both count from the map's base. */
static bool start_in_word(uint32_t word, uint64_t word_index, uint64_t limit, uint64_t *ret_start)
{
    if (is_pointer(word)) {
        *ret_start = (word & ~15U) + 4 * ((word & 15) - 9);
        return *ret_start <= limit;
    }
    for (unsigned nibble = word ? NIBBLES_PER_WORD : 0; nibble-- > 0;) {
        *ret_start = start_of_nibble(word, word_index, nibble);
        if (*ret_start != UINT64_MAX && *ret_start <= limit)
            return true;
    }
    return false;
}

int nibble_map_find_start(const struct target *target, struct nibble_map map, uint64_t address, uint64_t *ret_start)
{
    if (address < map.base)
        return -ENOENT;
    const uint64_t limit = address - map.base;
    uint64_t end = limit / BYTES_PER_WORD + 1;
    while (end > 0 && limit / BYTES_PER_WORD + 1 - end < MAX_METHOD_BYTES / BYTES_PER_WORD) {
        uint32_t words[256];
        const uint64_t count = MIN(end, COUNT_OF(words));
        end -= count;
        if (target_read(target, map.words + end * sizeof(*words), words, count * sizeof(*words)) < 0)
            return -EFAULT;
        for (uint64_t i = count; i-- > 0;) {
            if (start_in_word(words[i], end + i, limit, ret_start)) {
                *ret_start += map.base;
                return 0;
            }
        }
    }
    return -ENOENT;
}

struct nibble_map nibble_map_from(struct nibble_map map, uint64_t address)
{
    const uint64_t skipped = (address - map.base) / BYTES_PER_WORD;
    return (struct nibble_map){map.base + skipped * BYTES_PER_WORD, map.words + skipped * sizeof(uint32_t)};
}

static int visit_word(uint32_t word, uint64_t word_index, uint64_t base, nibble_map_visitor_fn *visit, void *context)
{
    int result = 0;
    for (unsigned nibble = 0; word && !is_pointer(word) && nibble < NIBBLES_PER_WORD && result == 0; nibble++) {
        const uint64_t start = start_of_nibble(word, word_index, nibble);
        if (start != UINT64_MAX)
            result = visit(context, base + start);
    }
    return result;
}

int nibble_map_visit(const struct target *target, struct nibble_map map, uint64_t end, nibble_map_visitor_fn *visit,
                     void *context)
{
    const uint64_t word_count = end > map.base ? (end - map.base - 1) / BYTES_PER_WORD + 1 : 0;
    int result = 0;
    uint32_t words[4096];
    for (uint64_t first = 0; first < word_count && result == 0; first += COUNT_OF(words)) {
        const uint64_t count = MIN(word_count - first, COUNT_OF(words));
        result = target_read(target, map.words + first * sizeof(*words), words, count * sizeof(*words));
        for (uint64_t i = 0; i < count && result == 0; i++)
            result = visit_word(words[i], first + i, map.base, visit, context);
    }
    return result;
}
