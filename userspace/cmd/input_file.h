/* Reads a profile from a file or standard input. The content tells the format, not the name. */
#pragma once

#include "userspace/profile/profile.h"

/* Fills a zeroed `profile`, which must be released after a failure too. "-" is standard input. Says what is wrong if it
 * fails. */
int input_file_read(const char *path, struct profile *profile);
/* Before two are merged or compared: gives their counts the same decimals. Says what is wrong if it fails. */
int input_file_align(struct profile *one, struct profile *other);
/* Tells the user, and the profile's reader, if its counts have been multiplied. */
void input_file_tell_decimals(struct profile *profile);
/* For messages. */
const char *input_file_name(const char *path);
