#include "userspace/sources/slowdown.h"

#include "base/macros.h"

#define USABLE_PERCENT 80

void slowdown_init(struct slowdown *slowdown, uint64_t span, unsigned max_percent, uint64_t time)
{
    *slowdown = (struct slowdown){span, max_percent, .marks[0].time = time};
}

uint64_t slowdown_budget(const struct slowdown *slowdown)
{
    return slowdown->span / 100 * slowdown->max_percent;
}

static unsigned after(const struct slowdown *slowdown, unsigned index)
{
    return (index + 1) % COUNT_OF(slowdown->marks);
}

bool slowdown_is_near_limit(struct slowdown *slowdown, uint64_t time, uint64_t cost)
{
    const struct slowdown_mark *marks = slowdown->marks;
    while (slowdown->oldest != slowdown->newest &&
           time - marks[after(slowdown, slowdown->oldest)].time >= slowdown->span)
        slowdown->oldest = after(slowdown, slowdown->oldest);
    if (time - marks[slowdown->newest].time > slowdown->span / SLOWDOWN_MARKS) {
        slowdown->newest = after(slowdown, slowdown->newest);
        slowdown->marks[slowdown->newest] = (struct slowdown_mark){time, cost};
    }
    const struct slowdown_mark since = marks[slowdown->oldest];
    const uint64_t allowed = MAX(time - since.time, slowdown->span) / 100 * slowdown->max_percent;
    return cost - since.cost >= allowed / 100 * USABLE_PERCENT;
}
