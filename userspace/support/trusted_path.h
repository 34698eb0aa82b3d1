/* Follows a path that is to be written, one name at a time, and through no link that another user has made. Such a link
 * would let that user choose which file root replaces. */
#pragma once

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/text.h"

/* Where a path leads. The folder is held open, so that renaming what is on the way changes nothing. */
struct trusted_path {
    int folder_fd;
    char name[NAME_MAX + 1];
    bool exists;
    bool is_in_proc;    /* `name` is a link such as /proc/PID/fd/1, which only the kernel can follow */
    bool is_shared;     /* anybody may have put a file in the folder, as in /tmp */
    struct stat status; /* if it exists */
};

/* It refuses another user's FIFO too. `end` must be released after a failure too. */
int trusted_path_resolve(struct trusted_path *end, const char *path, struct text *why);
void trusted_path_done(struct trusted_path *end);
/* Whether that user is neither root, nor this one, nor the caller of sudo. */
bool trusted_path_is_stranger(uid_t owner);
