/* Makes one merged file of a run of windows, or of a run of smaller merged files. It deletes nothing. */
#pragma once

#include "userspace/store/store.h"

/* The files must be consecutive ones of their kind, in order and without overlap. If one is damaged or incomplete,
 * nothing is made, so that a merged file never hides a flaw. -ECANCELED soon after `cancel_fd` has become readable. */
int merge_files(const struct store *store, const struct store_file *files, size_t count, int cancel_fd,
                struct text *why);
