/* Parses a perf map: a line `ADDRESS SIZE NAME` for each piece of generated code. .NET's are not that tidy. A name may
 * hold a newline, and a line with a non-ASCII name loses its end, so that the next entry is glued to it. */
#pragma once

#include "base/cursor.h"

enum perf_map_style {
    PERF_MAP_STYLE_UNKNOWN,
    PERF_MAP_STYLE_PREFIXED, /* 0x7f12…: .NET 8 and later */
    PERF_MAP_STYLE_PADDED,   /* sixteen digits: .NET 6 and 7 */
    PERF_MAP_STYLE_PLAIN,
};

/* A zeroed parser is at the start of a file. */
struct perf_map_parser {
    enum perf_map_style style; /* of the first entry. A line in another style is the rest of a name. */
    bool is_inside_line;
};

struct perf_map_entry {
    uint64_t start, size;
    struct cursor name;
};

/* Reads the next entry and passes over what is none. -EAGAIN: there is no whole entry yet; `in` is at what must be
 * offered again, with more behind it. With `is_final`, an entry that lacks only its end is read too. */
int perf_map_next(struct perf_map_parser *parser, struct cursor *in, bool is_final, struct perf_map_entry *ret_entry);
