/* Each event costs the target a walk of its stack. So a session that never ends takes a kind of them only while its
 * ration lasts, and then not until the ration is full again. A zeroed set is full. */
#pragma once

#include "userspace/profile/event_kind.h"
#include "userspace/sources/ration.h"

#define RATIONED_EVENTS_PER_SECOND 200U /* of each kind, in each process */
#define EVENT_RATION_SPAN SECONDS(30)

struct event_rations {
    struct ration rations[SAMPLED_EVENT_KIND_COUNT];
    unsigned resting_kinds;
    uint64_t counted_until;
    uint64_t unwatched[SAMPLED_EVENT_KIND_COUNT]; /* the time without events; whoever reports it sets it back */
};

void event_rations_spend(struct event_rations *rations, unsigned kinds, uint64_t count);
/* Those of `kinds` that may be taken now. `watched_kinds` are those that have been, since the last call. */
unsigned event_rations_allow(struct event_rations *rations, unsigned kinds, unsigned watched_kinds, uint64_t now);
