/* Reads folded stacks as tools, editors and shells leave them: in UTF-8 or UTF-16, with any line ends, in any order. It
 * takes the bytes in pieces of any size. */
#pragma once

#include "base/cursor.h"
#include "userspace/profile/profile.h"

#define FOLDED_MAX_BYTES ((uint64_t)2 << 30)
#define FOLDED_MAX_LINE_BYTES (16 * MIB)
#define FOLDED_MAX_LINES 20000000U
#define FOLDED_MAX_DECIMALS 6U /* a count with more is rounded */

enum folded_encoding {
    FOLDED_UNDECIDED,
    FOLDED_UTF8,
    FOLDED_UTF16_LITTLE,
    FOLDED_UTF16_BIG,
};

struct folded_step {
    uint32_t end; /* of a frame, in its line */
    uint32_t node;
};

/* Set `profile` to an empty one, and leave the rest zero. */
struct folded_reader {
    struct profile *profile;
    const char *problem;  /* after -EBADMSG or -EFBIG: what is wrong with the line */
    uint64_t line_number; /* from 1; 0 if the problem is the whole file's */
    const char *doubt;    /* how the first line with two possible meanings was read, or NULL */
    uint64_t doubt_line_number;

    enum folded_encoding encoding;
    struct text undecoded, partial_line;
    bool is_after_carriage_return;
    uint64_t byte_count, total, stack_count, two_count_lines, heap_lines;
    uint32_t labels;
    struct text last_stack; /* sorted lines start alike, and what they share is not looked up again */
    ARRAY(struct folded_step) last_steps;
    struct hash_map function_by_hash; /* id + 1 */
    struct frame_name name;
};

int folded_reader_feed(struct folded_reader *reader, struct cursor bytes);
int folded_reader_finish(struct folded_reader *reader);
void folded_reader_done(struct folded_reader *reader);
