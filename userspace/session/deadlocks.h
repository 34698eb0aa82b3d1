/* Finds cycles of threads that each wait, with no timeout, for a lock that the next one holds. */
#pragma once

#include <stdint.h>

#define DEADLOCKS_NO_THREAD UINT32_MAX

/* `holders[i]` is the thread that thread i waits for, or DEADLOCKS_NO_THREAD. `cycles[i]` becomes the number of the
 * cycle that it is one of, from 1, or 0. A thread that only waits for a cycle is not one of it. Gives their number. */
uint32_t deadlocks_find(const uint32_t *holders, uint32_t count, uint32_t *cycles);
