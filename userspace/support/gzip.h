/* gzip, in memory. Each appends to `out`. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

static inline bool gzip_is_packed(struct cursor in)
{
    return cursor_accept(&in, "\x1f\x8b", 2);
}

int gzip_pack(struct cursor in, struct text *out);
/* Slower, for what is kept long. */
int gzip_pack_tightly(struct cursor in, struct text *out);
/* -EBADMSG if it is damaged or cut short, -EFBIG as soon as it has given more than `limit` bytes. */
int gzip_unpack(struct cursor in, size_t limit, struct text *out);
