/* A finding says in a sentence what is wrong in a profile. */
#pragma once

#include "base/text.h"

struct finding {
    const char *rule;
    double share;       /* of the profile, from 0 to 1 */
    struct text method; /* of the application; may be empty */
    struct text sentence;
    struct text command; /* that shows more, quoted for the shell */
};
