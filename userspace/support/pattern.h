/* The regular expressions that users type. PCRE2 runs them, and one that is also a POSIX extended expression means what
 * POSIX and GNU say. A pattern is for one thread at a time. */
#pragma once

#include "base/array.h"
#include "base/text.h"

#define PATTERN_MATCH_LIMIT 1000000U

struct pattern_choice;

/* Matches where any of its expressions does. A zeroed one has none. */
struct pattern {
    struct text source; /* for messages */
    ARRAY(struct pattern_choice *) choices;
};

/* Both give -EINVAL, and append the reason to `why`, if it is no regular expression. */
int pattern_add(struct pattern *pattern, const char *expression, struct text *why);
/* For an expression from a file: it is in PCRE2's syntax alone, and must match all of a text. */
int pattern_add_whole(struct pattern *pattern, const char *expression, struct text *why);
/* 1 or 0. It fails if the answer takes more than PATTERN_MATCH_LIMIT steps; `why` then gets the rest of a sentence
 * that starts with the pattern. */
int pattern_match(const struct pattern *pattern, const char *text, struct text *why);
void pattern_done(struct pattern *pattern);
