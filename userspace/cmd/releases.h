/* The two sides of `diff --store`: the processes that match some conditions, such as a version, against others. */
#pragma once

#include "base/clock.h"
#include "userspace/cmd/comparison.h"
#include "userspace/cmd/history.h"

#define RELEASES_DEFAULT_WARM_UP SECONDS(120)

struct releases {
    struct history history;
    enum event_kind kind;
    struct label_filter conditions[2]; /* by side */
    uint64_t warm_up;
};

/* Gives each side of the comparison one run. It says what it has read, or what is wrong, and returns an exit status. */
int releases_read(struct releases *releases, const struct presentation *presentation, struct comparison *comparison);
