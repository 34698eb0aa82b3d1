/* A pprof file may name functions, such as an allocator's, that are to be cut off its stacks with all that they call.
 */
#pragma once

#include "userspace/support/pattern.h"

/* A zeroed one drops nothing. */
struct drop_frames {
    struct pattern drop, keep;
};

/* Either may be empty. Fails if one is no regular expression. */
int drop_frames_init(struct drop_frames *rules, const char *drop, const char *keep, struct text *why);
/* 1 or 0. Fails if the expressions take too long. */
int drop_frames_match(const struct drop_frames *rules, const char *function_name, struct text *why);
void drop_frames_done(struct drop_frames *rules);
