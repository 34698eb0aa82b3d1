/* A report on a terminal is brief, so the whole profile is saved beside it. */
#pragma once

#include "userspace/cmd/presentation.h"

/* It must start zeroed, and not move. */
struct keepsake {
    struct presentation presentation;
    struct text path;
};

/* Chooses a new file in the current folder, or else in /tmp. If neither can be written, it says so and is false. */
bool keepsake_prepare(struct keepsake *keepsake);
/* Says what is wrong if it fails. */
int keepsake_write(const struct keepsake *keepsake, const struct bundle *bundle);
void keepsake_tell(const struct keepsake *keepsake);
void keepsake_done(struct keepsake *keepsake);
