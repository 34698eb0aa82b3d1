/* Debug files from the servers in DEBUGINFOD_URLS, through libdebuginfod and its cache. */
#pragma once

#include <stdbool.h>

bool debuginfod_is_wanted(void);
/* A descriptor of the file. -ENOENT if no server has it, -ELIBACC if the library is not installed. The download is
 * given up once `cancel_fd` is readable. */
int debuginfod_fetch(const char *build_id, int cancel_fd);
