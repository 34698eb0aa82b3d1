/* The rules. docs/findings.md has their thresholds too. */
#pragma once

#include "userspace/profile/inquiry.h"

struct finding_rule {
    const char *name;
    unsigned kinds;
    void (*check)(struct inquiry *inquiry);
};

/* It ends with a row of zeros. */
extern const struct finding_rule finding_rules[];
