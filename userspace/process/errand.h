/* Runs a system call on a file system that may hang, such as FUSE or NFS, in a helper process, and waits for it only so
 * long. A thread would not do: one that waits for FUSE cannot be killed, and would keep dnprof from exiting.
 *
 * Each errand names a `culprit`: a number for the file system, or for whoever chose the path. While an errand that was
 * given up on is still out, others with its culprit fail at once. All give -ETIMEDOUT then. For the main thread only.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Says whether waiting any longer would cost samples. */
typedef bool errand_urgency_fn(void *context);

/* An errand is waited for for 2 s, or for 0.1 s if `is_urgent` says so. It may be NULL. */
void errand_set_urgency(errand_urgency_fn *is_urgent, void *context);

/* Whether an errand with that culprit has been given up on, and had not come back at the last look. */
bool errand_is_out(uint64_t culprit);

/* As io_resolve(). `flags` must have O_PATH. */
int errand_resolve(uint64_t culprit, int root_fd, const char *path, int flags);
/* As io_pread(), on the regular file that an O_PATH descriptor names. dnprof must not hold that file open itself, as
 * even to close it waits for its file system. */
ssize_t errand_read(uint64_t culprit, int path_fd, void *buffer, size_t size, uint64_t offset);
/* 0 if the file system of an O_PATH descriptor answers. */
int errand_ping(uint64_t culprit, int path_fd);
