/* Writing that may have to wait for a reader. While dnprof samples, the signals that end it are blocked, so a plain
 * open() or write() on a pipe would wait for ever. These give up with EINTR once such a signal has come and the reader
 * has done nothing for a second. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* openat() for writing, of something that exists. Unless it `waits`, a FIFO without a reader gives -ENXIO. */
int output_stream_open_fd(int folder_fd, const char *name, int flags, bool waits);
/* Takes `fd` over, also if it gives NULL. After a failed write, `*error` is its negative errno, and nothing more is
 * written. */
FILE *output_stream_over(int fd, bool waits, int *error);
