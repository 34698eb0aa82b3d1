/* Follows a path that is to be written, one name at a time, and through no link that another user has made. Such a link
 * would let that user choose which file root replaces. */
#pragma once

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#define TRUSTED_PATH_FOREIGN_LINK (-ENOLINK)
#define TRUSTED_PATH_FOREIGN_FIFO (-ESTRPIPE)

/* Where a path leads. The folder is held open, so that renaming what is on the way changes nothing. */
struct trusted_path {
    int folder_fd;
    char name[NAME_MAX + 1];
    bool exists;
    bool is_in_proc;    /* `name` is a link such as /proc/PID/fd/1, which only the kernel can follow */
    bool is_shared;     /* anybody may have put a file in the folder, as in /tmp */
    struct stat status; /* if it exists */
};

/* `end` must be released after a failure too. */
int trusted_path_resolve(struct trusted_path *end, const char *path);
void trusted_path_done(struct trusted_path *end);
/* Whether that user is neither root, nor this one, nor the caller of sudo. */
bool trusted_path_is_stranger(uid_t owner);
/* strerror() of a negative errno, which knows the two above. */
const char *trusted_path_strerror(int error);
