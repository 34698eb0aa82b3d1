/* Folded stacks: a line `root;caller;leaf COUNT` for each stack, in the byte order of the stacks. */
#pragma once

#include <stdio.h>

#include "userspace/profile/profile.h"

/* `shown` is the result of view_apply(). The caller checks `out` for errors. */
int folded_write(const struct profile *shown, FILE *out);
