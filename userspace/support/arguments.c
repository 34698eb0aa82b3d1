#include "userspace/support/arguments.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "userspace/support/message.h"

#define DIGITS "0123456789"
#define MAX_SECONDS 2592000U /* thirty days */

int arguments_number(const char *option, const char *text, unsigned max, unsigned *ret_value)
{
    const unsigned long value = text[strspn(text, DIGITS)] ? 0 : strtoul(text, NULL, 10);
    if (value < 1 || value > max)
        return FAIL(-EINVAL, "%s takes a whole number from 1 to %u, not '%s'", option, max, text);
    *ret_value = (unsigned)value;
    return 0;
}

int arguments_seconds(const char *option, const char *text, uint64_t *ret_nanoseconds)
{
    char *end;
    const double seconds = strtod(text, &end);
    if (*end || text[strspn(text, DIGITS ".")] || seconds < 0.001 || seconds > MAX_SECONDS)
        return FAIL(-EINVAL, "%s takes a number from 0.001 to %u, such as 10 or 0.5, not '%s'", option, MAX_SECONDS,
                    text);
    *ret_nanoseconds = (uint64_t)(seconds * (double)SECONDS(1));
    return 0;
}

int arguments_choice(const char *option, const char *text, const char *const *words, size_t count)
{
    AUTO_TEXT struct text choices = {0};
    for (size_t i = 0; i < count; i++) {
        if (strcmp(text, words[i]) == 0)
            return (int)i;
        if (i > 0)
            text_add(&choices, i + 1 < count ? ", " : " or ");
        text_add(&choices, words[i]);
    }
    return FAIL(-EINVAL, "%s takes %s, not '%s'", option, text_string(&choices), text);
}

int arguments_perf_map_mode(const char *option, const char *text, enum perf_map_mode *ret_mode)
{
    static const char *const modes[] = {
        [PERF_MAP_AUTO] = "auto", [PERF_MAP_FORCE] = "force", [PERF_MAP_NEVER] = "never"};
    const int mode = arguments_choice(option, text, modes, COUNT_OF(modes));
    if (mode >= 0)
        *ret_mode = (enum perf_map_mode)mode;
    return MIN(mode, 0);
}

int arguments_next(int argc, char **argv, const char *letters, const struct option *options)
{
    char short_options[16];
    const bool takes_operands = letters[0] == '-';
    (void)snprintf(short_options, sizeof(short_options), "%c:%s", takes_operands ? '-' : '+', letters + takes_operands);
    const char *word = argv[MIN(optind, argc - 1)];
    const int found = getopt_long(argc, argv, short_options, options, NULL);
    if (found == ':')
        return FAIL('?', "%s needs a value: see `dnprof %s --help`", word, argv[0]);
    if (found == '?')
        return FAIL('?', "unknown option '%s': see `dnprof %s --help`", word, argv[0]);
    if (found == -1 && optind < argc && !takes_operands)
        return FAIL('?', "unexpected argument '%s': it needs an option before it, or quotes; see `dnprof %s --help`",
                    argv[optind], argv[0]);
    return found;
}

int arguments_print_help(const char *help)
{
    (void)fputs(help, stdout); /* main() checks the stream */
    return STATUS_OK;
}
