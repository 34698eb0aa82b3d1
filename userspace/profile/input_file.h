/* Reads a profile from a file or standard input. The content tells the format, not the name. */
#pragma once

#include "userspace/profile/profile.h"

/* Fills a zeroed `profile`, which must be released after a failure too. "-" is standard input. Says what is wrong if it
 * fails. */
int input_file_read(const char *path, struct profile *profile);
/* For messages. */
const char *input_file_name(const char *path);
