/* How many work items wait in the queues of the thread pool. */
#pragma once

#include "symbolizer/heap/types.h"

struct pool_queues {
    uint64_t shared; /* that any thread may take */
    uint64_t local;  /* that the pool's threads have queued for themselves */
};

/* Reads them from the running process. -EAGAIN if a collection may have been in the way, and -ENOTSUP if the pool is
 * not built as expected; `why` then has the reason. */
int pool_queues_read(const struct type_reader *reader, uint64_t core_library, struct pool_queues *ret_queues,
                     struct text *why);
