/* Reads profiles from a file or standard input. The content tells the format, not the name. Each function says what is
 * wrong if it fails. */
#pragma once

#include "userspace/profile/bundle.h"

/* The kinds of event that `--event` can choose from a file. Bare counts, as in folded text, are of no kind. */
#define INPUT_FILE_KINDS ((EVENT_BIT(EVENT_KIND_COUNT) - 1) & ~EVENT_BIT(EVENT_UNKNOWN))

/* Fills a zeroed `bundle`, which must be released after a failure too. "-" is standard input. `kinds` is the set of
 * kinds to keep, which the file must all have; 0 keeps whatever it has. */
int input_file_read(const char *path, unsigned kinds, struct bundle *bundle);
/* Before two are merged or compared: gives their counts the same decimals. */
int input_file_align(struct profile *one, struct profile *other);
/* Tells the user, and the profile's reader, if its counts have been multiplied. */
void input_file_tell_decimals(struct profile *profile);

/* Both are for messages. The second appends a set of kinds as `--event` takes it. */
const char *input_file_name(const char *path);
void input_file_add_kinds(unsigned kinds, struct text *out);
