/* Plays the part of the processes in a replay. A read gets the answer that was recorded for it, in order. If this
 * version of dnprof reads otherwise than the one that recorded, it gets the newest bytes known at that address. */
#pragma once

#include "base/arena.h"
#include "base/range_index.h"
#include "symbolizer/target.h"
#include "userspace/replay/format.h"

#define ANSWERS_MAX_BYTES ((size_t)2 << 30)

struct memory_answer {
    uint64_t address;
    uint32_t subject, asked_size;
    struct cursor bytes;
};

/* A zeroed set is empty. */
struct answers {
    struct arena storage;
    ARRAY(struct memory_answer) reads;
    size_t next_read;
    struct range_index read_index;
    ARRAY(uint64_t) times; /* of the step that comes */
    size_t next_time;
    uint64_t latest_time;
    ARRAY(uint64_t) file_sizes; /* by file - 1 */
    struct hash_map pages;      /* by file and page */
    struct hash_map files;      /* by subject and how it was asked for; + 1 */
    struct hash_map texts;      /* paths and kernel names */
};

struct played_process {
    struct answers *answers;
    uint32_t subject;
    struct target target;
};

/* For the records from CAPTURE_MEMORY to CAPTURE_KERNEL_NAME. -EBADMSG if it is damaged, -EFBIG past the limit. */
int answers_add(struct answers *answers, enum capture_record type, struct cursor in);
/* What the step has not taken is no longer next. */
void answers_end_step(struct answers *answers);
/* `process` must not move afterwards. */
void answers_play(struct answers *answers, uint32_t subject, struct played_process *process);
int answers_open_file(struct answers *answers, uint32_t file, struct blob **ret_bytes);
/* A kernel_namer_fn. */
void answers_name_kernel(void *context, uint64_t address, struct text *out);
void answers_done(struct answers *answers);
