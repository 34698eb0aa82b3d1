/* gzip, in memory. Both append to `out`. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

int gzip_pack(struct cursor in, struct text *out);
/* -EBADMSG if it is damaged or cut short, -EFBIG as soon as it has given more than `limit` bytes. */
int gzip_unpack(struct cursor in, size_t limit, struct text *out);
