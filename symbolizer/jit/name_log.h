/* A perf map or a jitdump as it grows: takes its bytes in pieces of any size, and keeps its table of names. */
#pragma once

#include "base/text.h"
#include "symbolizer/jit/jitdump.h"
#include "symbolizer/jit/name_table.h"
#include "symbolizer/jit/perf_map.h"

#define NAME_LOG_MAX_ENTRY_BYTES MIB

enum name_log_format {
    NAME_LOG_PERF_MAP,
    NAME_LOG_JITDUMP,
    NAME_LOG_FORMAT_COUNT,
};

/* Set `format` and `is_buffered`, and leave the rest zero. */
struct name_log {
    enum name_log_format format;
    bool is_buffered; /* the writer keeps its newest entries back until they fill a block */
    struct name_table table;
    size_t entries_read; /* those that the table has forgotten too */
    int error;           /* why the rest of the file is ignored */
    struct perf_map_parser perf_map;
    struct jitdump_parser jitdump;
    struct text pending; /* the start of an entry whose end has not come */
    uint64_t pending_after;
    uint64_t last_written_after;
};

/* The bytes were written between the two times. */
void name_log_feed(struct name_log *log, struct cursor bytes, uint64_t written_after, uint64_t written_by);
/* The next bytes are the first of the file, and what the target ran before `now` may not be listed. */
void name_log_restart(struct name_log *log, uint64_t now);
/* No more will come. Returns whether the file ends in the middle of an entry, unless that is normal for it. */
bool name_log_finish(struct name_log *log, uint64_t now);
void name_log_done(struct name_log *log);
