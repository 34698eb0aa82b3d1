/* Where a result goes. A file appears whole or not at all: it is written beside its place, and then renamed. A pipe, a
 * device, and a descriptor such as /dev/fd/3 are written as they are. */
#pragma once

#include <stdio.h>

#include "userspace/support/trusted_path.h"

enum output_manner {
    OUTPUT_WHOLE,
    OUTPUT_UNATTENDED, /* the same, but it never waits for the reader of a FIFO */
    OUTPUT_SECRET,     /* a new file for its owner alone, which has its name while it grows */
};

/* It must not move while it is open, and is released once. */
struct output_file {
    FILE *stream;
    int error; /* of the stream */
    struct trusted_path place;
    int fd;                  /* the stream's */
    char temporary_name[32]; /* while that file exists */
    bool is_staged;          /* in memory, for a file that is mounted in its place and so cannot be replaced */
};

/* Whether it is NULL or "-", or leads to standard output. */
bool output_file_is_standard(const char *path);
/* Whether both lead to one place, however they are spelled. */
bool output_file_is_same(const char *path, const char *other);
/* Finds out whether `path` can be written, and leaves nothing behind. */
int output_file_check(const char *path, struct text *why);
/* `file` must be released after a failure too. */
int output_file_open_as(struct output_file *file, const char *path, enum output_manner manner, struct text *why);
/* Both report any earlier error of the stream too. strerror() explains their errors. */
int output_file_flush(struct output_file *file);
int output_file_commit(struct output_file *file);
/* Drops what has not been committed. */
void output_file_done(struct output_file *file);

static inline int output_file_open(struct output_file *file, const char *path, struct text *why)
{
    return output_file_open_as(file, path, OUTPUT_WHOLE, why);
}
