#include "userspace/profile/throttling.h"

#include <inttypes.h>

#include "base/clock.h"

void throttling_add_comment(struct throttling throttling, struct text *out)
{
    text_printf(out, "# throttled in %" PRIu64 " of %" PRIu64 " periods, for %" PRIu64 " ms",
                throttling.throttled_periods, throttling.periods, throttling.nanoseconds / MILLISECONDS(1));
}

struct throttling throttling_of_profile(const struct profile *profile)
{
    struct throttling worst = {0};
    ARRAY_FOREACH(comment, &profile->comments) {
        const char *at = profile_string(profile, *comment);
        struct throttling read;
        if (quality_read_number(&at, "# throttled in ", &read.throttled_periods) &&
            quality_read_number(&at, " of ", &read.periods) &&
            quality_read_number(&at, " periods, for ", &read.nanoseconds) &&
            read.throttled_periods > worst.throttled_periods)
            worst = (struct throttling){read.periods, read.throttled_periods, MILLISECONDS(read.nanoseconds)};
    }
    return worst;
}
