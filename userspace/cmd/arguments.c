#include "userspace/cmd/arguments.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "userspace/daemon/config.h"
#include "userspace/support/message.h"
#include "userspace/support/option_value.h"
#include "userspace/support/times.h"

#define DIGITS "0123456789"
#define MAX_SECONDS 2592000U /* thirty days */

static int report(int result, const char *option, const struct text *why)
{
    return result < 0 ? FAIL(result, "%s %s", option, text_string(why)) : result;
}

int arguments_number(const char *option, const char *text, unsigned max, unsigned *ret_value)
{
    AUTO_TEXT struct text why = {0};
    return report(option_value_number(text, max, ret_value, &why), option, &why);
}

int arguments_pids(const char *option, const char *text, pid_list *list)
{
    AUTO_FREE char *words = strdup(text);
    char *rest = words;
    for (const char *word; (word = strsep(&rest, ","));) {
        unsigned pid;
        if (arguments_number(option, word, ARGUMENTS_MAX_PID, &pid) < 0 || ARRAY_PUSH(list, (pid_t)pid) < 0)
            return -EINVAL;
    }
    return 0;
}

int arguments_seconds(const char *option, const char *text, uint64_t *ret_nanoseconds)
{
    char *end;
    double seconds = strtod(text, &end);
    uint64_t duration = 0;
    if (*end || text[strspn(text, DIGITS ".")])
        seconds = times_parse_duration(text, &duration) ? clock_in_seconds(duration) : 0;
    if (seconds < 0.001 || seconds > MAX_SECONDS)
        return FAIL(-EINVAL,
                    "%s takes a number from 0.001 to %u, such as 10 or 0.5, or a time such as 30s or 2m, not '%s'",
                    option, MAX_SECONDS, text);
    *ret_nanoseconds = (uint64_t)(seconds * (double)SECONDS(1));
    return 0;
}

int arguments_choice(const char *option, const char *text, const char *const *words, size_t count)
{
    AUTO_TEXT struct text why = {0};
    return report(option_value_choice(text, words, count, &why), option, &why);
}

int arguments_perf_map_mode(const char *option, const char *text, enum perf_map_mode *ret_mode)
{
    AUTO_TEXT struct text why = {0};
    return report(config_parse_perf_map_mode(text, ret_mode, &why), option, &why);
}

int arguments_event_kinds(const char *option, const char *text, unsigned allowed, unsigned *kinds)
{
    const char *names[EVENT_KIND_COUNT];
    enum event_kind named[EVENT_KIND_COUNT] = {0};
    size_t count = 0;
    EVENT_FOREACH(kind, allowed) {
        names[count] = event_kinds[kind].name;
        named[count++] = kind;
    }
    AUTO_FREE char *words = strdup(text);
    if (!words)
        return FAIL(-ENOMEM, "out of memory");
    char *rest = words;
    for (const char *word; (word = strsep(&rest, ","));) {
        const int index = arguments_choice(option, word, names, count);
        if (index < 0)
            return index;
        *kinds |= EVENT_BIT(named[index]);
    }
    return 0;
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
