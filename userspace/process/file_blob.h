/* The bytes of a process's file, for as long as they are those that the process has loaded. */
#pragma once

#include "symbolizer/target.h"
#include "userspace/process/file_access.h"

/* Takes over the O_PATH descriptor `path_fd`, which may be an error. -EBADFD unless it names a regular file. */
int file_blob_open(struct file_access *access, int path_fd, struct file_identity *ret_identity,
                   struct blob **ret_bytes);
