#include "userspace/profile/event_kind.h"

#define FACTS(constant, name, ...) [constant] = {#name, __VA_ARGS__},

const struct event_kind_facts event_kinds[EVENT_KIND_COUNT] = {SAMPLED_EVENT_KINDS(FACTS) OTHER_EVENT_KINDS(FACTS)};

bool event_kinds_have_rate(unsigned kinds)
{
    EVENT_FOREACH(kind, kinds)
        if (event_kinds[kind].unit == UNIT_PERIODS)
            return true;
    return false;
}

const char *event_kind_counted(enum event_kind kind)
{
    return event_kinds[kind].unit == UNIT_COUNT ? event_kinds[kind].pprof_amount
           : kind == EVENT_GC                   ? event_kinds[kind].pprof_count
                                                : "samples";
}
