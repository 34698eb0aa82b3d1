/* Reads the value of an option or of a key in the configuration. After a failure `why` has the rest of a sentence that
 * starts with the option's name, such as "takes auto, force or never, not 'on'". */
#pragma once

#include "base/text.h"

/* A whole number from 1 to `max`, with nothing around it. */
int option_value_number(const char *text, unsigned max, unsigned *ret_value, struct text *why);
/* One of `count` words; the result is its index. */
int option_value_choice(const char *text, const char *const *words, size_t count, struct text *why);
