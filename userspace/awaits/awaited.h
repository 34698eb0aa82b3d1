/* Says in a word what kind of thing a pending method awaits: a timer, a socket, a SemaphoreSlim. A zeroed cache is
 * empty. */
#pragma once

#include "base/string_table.h"
#include "userspace/awaits/link_types.h"

#define AWAITED_POOL "thread pool" /* it could go on, and waits its turn */
#define AWAITED_NOTHING "running"
#define AWAITED_UNKNOWN "other"

struct awaited_cache {
    struct hash_map by_type;
    struct arena storage;
};

/* Goes through wrappers, such as that of WaitAsync, to the object that matters; `object` becomes that. The word lasts
 * as long as the cache. NULL if there is no object. */
const char *awaited_describe(struct awaited_cache *cache, const struct link_types *types, const struct target *target,
                             uint64_t *object);
void awaited_cache_done(struct awaited_cache *cache);
