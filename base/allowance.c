#include "base/allowance.h"

static uint64_t limit = ALLOWANCE_DEFAULT_LIMIT;
static uint64_t total, refusals;

bool allowance_take(struct allowance *allowance, uint64_t bytes)
{
    if (bytes > limit || allowance->used > limit - bytes) {
        refusals++;
        return false;
    }
    allowance->used += bytes;
    total += bytes;
    return true;
}

void allowance_give_back(struct allowance *allowance, uint64_t bytes)
{
    allowance->used -= bytes;
    total -= bytes;
}

void allowance_done(struct allowance *allowance)
{
    allowance_give_back(allowance, allowance->used);
}

void allowance_set_limit(uint64_t bytes)
{
    limit = bytes;
}

uint64_t allowance_total(void)
{
    return total;
}

bool allowance_has_surged(uint64_t earlier_total)
{
    return total > earlier_total + limit;
}

uint64_t allowance_refusals(void)
{
    return refusals;
}
