/* Asks the servers that the user has named, and no others, for the debug files of the sampled native code. */
#pragma once

#include "userspace/replay/recorder.h"

/* `symbol_server_url` may be NULL. It blocks, so it is for when sampling has ended. A failure is reported and costs
 * only names. */
void remote_symbols_fetch(struct module_cache *modules, const char *symbol_server_url, int cancel_fd,
                          struct recorder *recorder);
