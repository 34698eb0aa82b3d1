#include "userspace/sources/event_rations.h"

/* So that a runtime which claims to have dropped any number of events is asked again some day. */
#define MAX_DEBT SECONDS(3600)

void event_rations_spend(struct event_rations *rations, unsigned kinds, uint64_t count)
{
    const uint64_t cost_of_one = SECONDS(1) / RATIONED_EVENTS_PER_SECOND;
    const uint64_t now = rations->counted_until;
    for (size_t kind = 0; kind < COUNT_OF(rations->rations); kind++)
        if (kinds & EVENT_BIT(kind) && rations->rations[kind].paid_at < now + MAX_DEBT)
            ration_spend(&rations->rations[kind], now, MIN(count, MAX_DEBT / cost_of_one) * cost_of_one);
}

unsigned event_rations_allow(struct event_rations *rations, unsigned kinds, unsigned watched_kinds, uint64_t now)
{
    for (size_t kind = 0; kind < COUNT_OF(rations->rations); kind++) {
        if (kinds & ~watched_kinds & EVENT_BIT(kind))
            rations->unwatched[kind] += now - rations->counted_until;
        if (now < ration_next_time(&rations->rations[kind], EVENT_RATION_SPAN))
            rations->resting_kinds |= EVENT_BIT(kind);
        else if (now >= rations->rations[kind].paid_at)
            rations->resting_kinds &= ~EVENT_BIT(kind);
    }
    rations->counted_until = now;
    return kinds & ~rations->resting_kinds;
}
