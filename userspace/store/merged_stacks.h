/* One section of a merged file: samples with their times, on a tree in which stacks share their callers. */
#pragma once

#include "base/cursor.h"
#include "userspace/store/catalog.h"

/* Both append or read the message, not compressed, with times in whole milliseconds from `origin`. */

/* It sorts the moments. */
int merged_stacks_encode(struct piece *piece, uint64_t origin, struct text *out);
/* Fills a zeroed piece, which has no indexes, and so serves only as the source of an excerpt. -EBADMSG if the message
 * is damaged. */
int merged_stacks_decode(struct cursor in, uint64_t origin, struct piece *piece);
