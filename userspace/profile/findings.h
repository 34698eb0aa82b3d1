/* All findings of a profile. finding_rules.c has a rule for each. */
#pragma once

#include "userspace/profile/finding.h"
#include "userspace/profile/profile.h"

struct findings {
    ARRAY(struct finding) all;
};

/* `shown` is a logical view with plain names, times, and the labels of processes, threads and endpoints. `file` is
 * where the profile can be read again, or NULL. */
int findings_find(struct findings *findings, const struct profile *shown, const char *file);
void findings_done(struct findings *findings);
