/* File descriptor helpers. Each returns a negative errno on failure. */
#pragma once

#include <dirent.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/text.h"

/* Reads until `size` bytes, the end, or an error. An error after some bytes gives their number. */
ssize_t io_pread(int fd, void *buffer, size_t size, uint64_t offset);
/* Replaces `content` with a whole file. -EFBIG past `limit` bytes. */
int io_read_file(int dir_fd, const char *path, size_t limit, struct text *content);
/* Opens for reading what an O_PATH descriptor names, and closes that. -EBADFD unless it is a regular file, so a FIFO
 * or a device in a file's place is never opened. A negative `path_fd` is passed on. */
int io_reopen_regular(int path_fd);
/* openat(), with O_CLOEXEC. */
int io_open(int dir_fd, const char *path, int flags);
/* Resolves `path`, and the links in it, as if `root_path` were the root. */
int io_open_in_root(int dir_fd, const char *root_path, const char *path, int flags);
/* The same below a folder that is open, with further RESOLVE_ flags of openat2(). */
int io_resolve(int root_fd, const char *path, int flags, uint64_t restrictions);
/* Whether a read would not block. */
bool io_is_readable(int fd);
/* Whether this process could open that many more descriptors. */
bool io_has_spare_descriptors(unsigned count);
/* NULL on failure. Close it with AUTO_CLOSEDIR. */
DIR *io_open_folder(int dir_fd, const char *path);

DEFINE_AUTO(DIR *, closedir)
#define AUTO_CLOSEDIR AUTO(closedir_pointer)
