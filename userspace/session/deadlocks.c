#include "userspace/session/deadlocks.h"

#define VISITED_FROM(start) (UINT32_MAX - (start))

uint32_t deadlocks_find(const uint32_t *holders, uint32_t count, uint32_t *cycles)
{
    uint32_t found = 0;
    for (uint32_t i = 0; i < count; i++)
        cycles[i] = 0;
    for (uint32_t start = 0; start < count; start++) {
        uint32_t at = start;
        for (; at < count && !cycles[at]; at = holders[at])
            cycles[at] = VISITED_FROM(start);
        if (at >= count || cycles[at] != VISITED_FROM(start))
            continue;
        for (found++; cycles[at] != found; at = holders[at])
            cycles[at] = found;
    }
    for (uint32_t i = 0; i < count; i++)
        cycles[i] = cycles[i] <= found ? cycles[i] : 0;
    return found;
}
