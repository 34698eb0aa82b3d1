/* The "native format": numbers and hash tables as ReadyToRun images and Native AOT files both have them. */
#pragma once

#include "base/cursor.h"
#include "base/macros.h"

/* The trailing ones of a number's first byte count the bytes that follow. */
static inline uint32_t native_format_read_bits(struct cursor *in, unsigned *ret_bit_count)
{
    const uint8_t first = cursor_u8(in);
    const unsigned following = (unsigned)__builtin_ctz(~(unsigned)first);
    if (following >= 4) {
        *ret_bit_count = 32;
        return cursor_u32(in);
    }
    *ret_bit_count = 7 * (following + 1);
    return (uint32_t)(first | cursor_uint(in, following) << 8) >> (following + 1);
}

static inline uint32_t native_format_read(struct cursor *in)
{
    unsigned bit_count;
    return native_format_read_bits(in, &bit_count);
}

static inline int32_t native_format_read_signed(struct cursor *in)
{
    unsigned bit_count;
    const uint32_t value = native_format_read_bits(in, &bit_count);
    return (int32_t)(value << (32 - bit_count)) >> (32 - bit_count);
}

/* The buckets of a hash table lie end to end, so its entries can be listed without knowing any hash. */
struct native_format_table {
    struct cursor entries; /* failed if the table is damaged */
    uint64_t end;          /* of the entries, from the start of the table */
};

static inline struct native_format_table native_format_open_table(struct cursor table)
{
    const uint8_t header = cursor_u8(&table);
    const size_t offset_size = (size_t)1 << MIN(header & 3, 2);
    if (header >> 2 > 24)
        return (struct native_format_table){cursor_failed(), 0};
    const uint64_t start = cursor_field(table, 0, offset_size);
    const uint64_t end = cursor_field(table, offset_size << (header >> 2), offset_size);
    struct cursor entries = cursor_at(table, start);
    return (struct native_format_table){cursor_split(&entries, end - start), 1 + end};
}

/* Gives where the next entry's content is, from the start of the table. It may lie outside. False at the end. */
static inline bool native_format_next_entry(struct native_format_table *table, uint64_t *ret_offset)
{
    if (table->entries.left == 0)
        return false;
    cursor_skip(&table->entries, 1); /* a byte of the hash */
    const uint64_t position = table->end - table->entries.left;
    *ret_offset = position + (uint64_t)native_format_read_signed(&table->entries);
    return !table->entries.failed;
}
