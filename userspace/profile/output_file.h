/* Where a result goes. A file appears whole or not at all: it is written beside its place, and then renamed. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct output_file {
    FILE *stream;
    char *path;           /* with links resolved; NULL for standard output, a pipe or a device */
    char *temporary_path; /* while it exists */
};

bool output_file_is_standard(const char *path);
/* Finds out whether `path` can be written, and leaves nothing behind. NULL and "-" are standard output. */
int output_file_check(const char *path);
int output_file_open(struct output_file *file, const char *path);
/* Reports any error of the stream too. */
int output_file_commit(struct output_file *file);
/* Drops what has not been committed. */
void output_file_done(struct output_file *file);
