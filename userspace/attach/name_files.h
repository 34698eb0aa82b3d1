/* The perf map and the jitdump that a target is writing. Only what it holds open counts: a file of the right name may
 * be that of an earlier process with the same pid. */
#pragma once

#include "symbolizer/listed_names.h"
#include "userspace/process/live_process.h"
#include "userspace/replay/recorder.h"

enum name_file_kind {
    NAME_FILE_PERF_MAP = NAME_LOG_PERF_MAP,
    NAME_FILE_JITDUMP = NAME_LOG_JITDUMP,
    NAME_FILE_IMAGE_LIST, /* .NET 8 writes it too; it is never read */
    NAME_FILE_KINDS,
};

enum {
    NAME_FILE_MAX_NAME = 32
};

struct name_file {
    int fd; /* -1 if there is none */
    dev_t device;
    ino_t inode;
    uint64_t offset, size;
    uint64_t grown_at;
    uint64_t caught_up_at; /* all that was written before then has been read */
    uint8_t tail[32];      /* the bytes before `offset`, by which a file that was written anew is noticed */
    bool was_truncated, is_torn, is_disk_full;
};

struct name_files {
    const struct live_process *process;
    struct listed_names *listed;
    const struct recording *recording; /* may be NULL */
    struct name_file files[NAME_FILE_KINDS];
    uint64_t found_none_at; /* the time of the last look, if that found no file; else 0 */
};

void name_files_init(struct name_files *files, const struct live_process *process, struct listed_names *listed);
/* Looks through the target's descriptors. 1 if it holds a perf map or a jitdump open now, else 0 or a negative errno.
 */
int name_files_find(struct name_files *files);
/* Reads what has been added, a bounded amount at a time. */
void name_files_read(struct name_files *files);
/* Reads to the end and closes them. */
void name_files_finish(struct name_files *files);
bool name_files_are_open(const struct name_files *files);
/* Whether the target has had the file open at some time. */
/* Whether a perf map shows that no code has been made since then. */
bool name_files_are_quiet_since(const struct name_files *files, uint64_t time);
bool name_files_have_seen(const struct name_files *files, enum name_file_kind kind);
/* Of those that are open, as of the last reading. */
uint64_t name_files_size(const struct name_files *files);
void name_files_format_name(const struct name_files *files, enum name_file_kind kind, char name[NAME_FILE_MAX_NAME]);
/* Appends a line for each file that did not give all its names. */
void name_files_describe_troubles(const struct name_files *files, struct text *lines);
