/* A finding says in a sentence what is wrong in a profile. finding_rules.c has a rule for each. */
#pragma once

#include "userspace/profile/profile.h"

struct finding {
    const char *rule;
    double share;       /* of the profile, from 0 to 1 */
    struct text method; /* of the application; may be empty */
    struct text sentence;
    struct text command; /* that shows more, quoted for the shell */
};

struct findings {
    ARRAY(struct finding) all;
};

/* `shown` is a logical view with plain names, times, and the labels of processes, threads and endpoints. `file` is
 * where the profile can be read again, or NULL. */
int findings_find(struct findings *findings, const struct profile *shown, const char *file);
void findings_done(struct findings *findings);
