/* Asks the servers that the user has named, and no others, for the debug files of the sampled native code. */
#pragma once

#include "userspace/replay/recorder.h"

/* Hears of each file whose symbols are about to be asked for. */
typedef void remote_symbols_progress_fn(const char *file_name);

/* `symbol_server_url` may be NULL. It blocks, so it is for when sampling has ended. A failure costs only names, and
 * adds a line to `troubles`. */
void remote_symbols_fetch(struct module_cache *modules, const char *symbol_server_url, int cancel_fd,
                          struct recorder *recorder, remote_symbols_progress_fn *tell, struct text *troubles);
