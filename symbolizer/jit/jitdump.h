/* Parses a jitdump: perf's binary log of generated code. Only the records that load code matter here. */
#pragma once

#include "base/cursor.h"

/* A zeroed parser is at the start of a file. */
struct jitdump_parser {
    bool has_header;
    bool is_swapped;
    bool has_monotonic_times;
    uint64_t bytes_to_skip; /* the rest of the last record */
};

struct jitdump_load {
    uint64_t start, size;
    uint64_t time; /* of CLOCK_MONOTONIC; 0 if the file has another clock */
    struct cursor name;
};

/* Reads the next load as soon as its name is whole, as the code behind it may never be written. -EAGAIN: there is none
 * yet; `in` is at what must be offered again, with more behind it. -EBADMSG: nothing further can be read. */
int jitdump_next(struct jitdump_parser *parser, struct cursor *in, struct jitdump_load *ret_load);
