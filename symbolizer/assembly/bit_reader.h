/* Reads the runtime's debug data, which is not aligned to bytes. Low bits come first. */
#pragma once

#include "base/cursor.h"

struct bit_reader {
    struct cursor *in;
    uint64_t bits;
    unsigned count;
};

/* Up to 32. */
static inline uint32_t read_bits(struct bit_reader *reader, unsigned count)
{
    for (; reader->count < count; reader->count += 8)
        reader->bits |= (uint64_t)cursor_u8(reader->in) << reader->count;
    const uint32_t value = (uint32_t)(reader->bits & (((uint64_t)1 << count) - 1));
    reader->bits >>= count;
    reader->count -= count;
    return value;
}

/* Three bits a nibble, the high ones first; the fourth says that more follow. */
static inline uint32_t read_nibbles(struct bit_reader *reader)
{
    uint32_t value = 0;
    uint32_t nibble;
    do {
        nibble = read_bits(reader, 4);
        value = value << 3 | (nibble & 7);
    } while (nibble & 8);
    return value;
}
