/* The format of a capture; docs/captures.md lists the fields. A step is something that the symbolizer was asked to do.
 * The answers that the process gave for it come before it, so a file that is cut anywhere holds whole steps. */
#pragma once

#include "base/macros.h"

#define CAPTURE_MAGIC "dnprof capture\n"
#define CAPTURE_VERSION 2U
#define CAPTURE_MAX_RECORD_BYTES (2 * MIB)
#define CAPTURE_MAX_PIECE_BYTES MIB /* a longer read is written in pieces */

enum capture_record {
    CAPTURE_START = 1,
    CAPTURE_END = 2,

    CAPTURE_MEMORY = 10,
    CAPTURE_TIME = 11,
    CAPTURE_FILE = 12,
    CAPTURE_FILE_BYTES = 13,
    CAPTURE_OPENED = 14,
    CAPTURE_MAPPED_PATH = 15,
    CAPTURE_KERNEL_NAME = 16,
    CAPTURE_NO_STEP = 17, /* the answers since the last step are not for the next one */

    CAPTURE_LABELS = 30,
    CAPTURE_MAPPING = 31,
    CAPTURE_PREPARE = 32,
    CAPTURE_NAMES = 33,
    CAPTURE_DEBUG_FILE = 38,
    CAPTURE_SAMPLE = 39,
    CAPTURE_COMMENT = 40,

    /* Version 1 has these in the place of CAPTURE_SAMPLE. */
    CAPTURE_COPIED_1 = 34,
    CAPTURE_REPEATS_1 = 35,
    CAPTURE_ALLOCATION_1 = 36,
    CAPTURE_LOST_1 = 37,
};

enum capture_flag {
    CAPTURE_HAS_LINES = 1,
    CAPTURE_IS_OF_ALL = 2,
};

/* What happened to a perf map or a jitdump. */
enum capture_names {
    CAPTURE_NAMES_FED,
    CAPTURE_NAMES_RESTARTED,
    CAPTURE_NAMES_FINISHED,
    CAPTURE_NAMES_TRIMMED,
};

/* How a file was asked for. The first two are an enum file_root. */
enum {
    CAPTURE_OPENED_AS_MAPPED = 2
};
