#include "userspace/support/option_value.h"

#include <errno.h>

int option_value_number(const char *text, unsigned max, unsigned *ret_value, struct text *why)
{
    const unsigned long value = text[strspn(text, "0123456789")] ? 0 : strtoul(text, NULL, 10);
    if (value < 1 || value > max)
        return EXPLAIN(why, -EINVAL, "takes a whole number from 1 to %u, not '%s'", max, text);
    *ret_value = (unsigned)value;
    return 0;
}

int option_value_choice(const char *text, const char *const *words, size_t count, struct text *why)
{
    AUTO_TEXT struct text choices = {0};
    for (size_t i = 0; i < count; i++) {
        if (strcmp(text, words[i]) == 0)
            return (int)i;
        if (i > 0)
            text_add(&choices, i + 1 < count ? ", " : " or ");
        text_add(&choices, words[i]);
    }
    return EXPLAIN(why, -EINVAL, "takes %s, not '%s'", text_string(&choices), text);
}
