/* The one bounds-checked reader of every parser. Values are little-endian. A read past the end gives zero and marks
 * the cursor as failed for good, so a parser reads a whole record and checks once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.at = bytes, .left = size};
}

static inline struct cursor cursor_failed(void)
{
    return (struct cursor){.failed = true};
}

/* The next `size` bytes, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *in, uint64_t size)
{
    if (in->failed || size > in->left || !in->at) {
        *in = cursor_failed();
        return NULL;
    }
    const uint8_t *taken = in->at;
    in->at += size;
    in->left -= size;
    return taken;
}

static inline void cursor_skip(struct cursor *in, uint64_t size)
{
    (void)cursor_take(in, size);
}

/* A cursor over the next `size` bytes, which `in` passes. */
static inline struct cursor cursor_split(struct cursor *in, uint64_t size)
{
    const uint8_t *bytes = cursor_take(in, size);
    return bytes ? cursor_over(bytes, size) : cursor_failed();
}

/* A copy of `in`, `offset` bytes further on. */
static inline struct cursor cursor_at(struct cursor in, uint64_t offset)
{
    cursor_skip(&in, offset);
    return in;
}

/* An unsigned number of up to eight bytes. */
static inline uint64_t cursor_uint(struct cursor *in, size_t size)
{
    uint64_t value = 0;
    const uint8_t *bytes = cursor_take(in, size <= sizeof(value) ? size : UINT64_MAX);
    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

static inline uint8_t cursor_u8(struct cursor *in)
{
    return (uint8_t)cursor_uint(in, 1);
}

static inline uint16_t cursor_u16(struct cursor *in)
{
    return (uint16_t)cursor_uint(in, 2);
}

static inline uint32_t cursor_u32(struct cursor *in)
{
    return (uint32_t)cursor_uint(in, 4);
}

static inline uint64_t cursor_u64(struct cursor *in)
{
    return cursor_uint(in, 8);
}

/* A field at a fixed offset; zero if it lies past the end. */
static inline uint64_t cursor_field(struct cursor in, uint64_t offset, size_t size)
{
    cursor_skip(&in, offset);
    return cursor_uint(&in, size);
}

/* Passes `bytes` if they come next. A mismatch is no failure. */
static inline bool cursor_accept(struct cursor *in, const void *bytes, size_t size)
{
    if (size > in->left || !in->at || memcmp(in->at, bytes, size) != 0)
        return false;
    cursor_skip(in, size);
    return true;
}

/* A copy of `in`, just past the first place that has `bytes`; a failed cursor if none has. */
static inline struct cursor cursor_after(struct cursor in, const void *bytes, size_t size)
{
    const uint8_t *found = in.left > 0 ? memmem(in.at, in.left, bytes, size) : NULL;
    return found ? cursor_at(in, (size_t)(found - in.at) + size) : cursor_failed();
}

/* A NUL-ended string, or NULL if the end comes first. */
static inline const char *cursor_string(struct cursor *in)
{
    const uint8_t *end = in->left ? memchr(in->at, 0, in->left) : NULL;
    return (const char *)cursor_take(in, end ? (uint64_t)(end - in->at) + 1 : UINT64_MAX);
}
