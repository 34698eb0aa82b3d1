/* dnprof query: gives a stretch of the store as one profile, or lists what it has. */
#include <inttypes.h>

#include "userspace/cmd/commands.h"
#include "userspace/cmd/history.h"
#include "userspace/support/message.h"
#include "userspace/support/times.h"

#define MAX_PROCESSES_BESIDE_SERVICES 40

static const char help[] =
    "Usage: dnprof query [OPTION...]\n"
    "\n"
    "Gives the samples that `dnprof daemon` has taken between two times, up to now.\n"
    "\n"
    "  --store DIR           default: " STORE_DEFAULT_PATH "\n"
    "  --since TIME          default: an hour before the end\n"
    "  --until TIME          default: now\n" TARGETS_HELP
    "  --event LIST          cpu (default), or what the daemon's `events` adds: wall, alloc, exception, lock\n"
    "  --list                show which services, processes and times there are, in the whole store by default\n"
    "  --processes           show only the processes, all of them\n" PRESENTATION_HELP(
        "text on a terminal, and folded elsewhere") PRESENTATION_SAMPLE_HELP
    "  -h, --help            show this text\n"
    "\n"
    "A TIME is like 15m, '2h ago', 03:10, 03:10:25, 'yesterday 03:10', '2026-12-25 03:10', 2026-12-25T03:10:00Z,\n"
    "or seconds since 1970. Unless processes are chosen, the service is the root of each stack.\n";

enum query_option {
    OPTION_LIST = FIRST_COMMAND_OPTION,
    OPTION_PROCESSES,
    OPTION_EVENT,
};

struct query {
    struct history history;
    unsigned kinds;
    bool wants_list, wants_only_processes, wants_help;
    struct presentation presentation;
};

static void query_done(struct query *query)
{
    history_done(&query->history);
    presentation_done(&query->presentation);
}

static int take_option(struct query *query, int option, const char *value)
{
    if (history_has_option(option))
        return history_take_option(&query->history, option, value);
    switch (option) {
    case 'h':
        query->wants_help = true;
        return 0;
    case OPTION_LIST:
    case OPTION_PROCESSES:
        query->wants_list = true;
        query->wants_only_processes |= option == OPTION_PROCESSES;
        return 0;
    case OPTION_EVENT:
        return arguments_event_kinds("--event", value, STORE_KINDS, &query->kinds);
    default:
        return presentation_take_option(&query->presentation, option, value);
    }
}

static int check_list(const struct query *query)
{
    const struct label_filter *filter = &query->presentation.view.filter;
    if (query->presentation.path || query->presentation.format)
        return FAIL(-EINVAL, "--list prints a table, not a profile: drop -o and --format");
    if (label_filter_of_processes(filter).count < filter->count)
        return FAIL(-EINVAL, "--list counts all samples of a process: drop --where, or give it a label of the process");
    if (__builtin_popcount(query->kinds) > 1)
        return FAIL(-EINVAL, "--list counts one kind of event at a time: give --event only one");
    return 0;
}

static int parse_query(int argc, char **argv, struct query *query)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},
        HISTORY_OPTIONS,
        {"event", required_argument, NULL, OPTION_EVENT},
        {"list", no_argument, NULL, OPTION_LIST},
        {"processes", no_argument, NULL, OPTION_PROCESSES},
        PRESENTATION_OPTIONS,
        PRESENTATION_SAMPLE_OPTIONS,
        {0},
    };
    for (int option; (option = arguments_next(argc, argv, "ho:p:", options)) != -1;)
        if (take_option(query, option, optarg) < 0)
            return -EINVAL;
    query->kinds = query->kinds ? query->kinds : EVENT_BIT(EVENT_CPU);
    if (query->wants_list && check_list(query) < 0)
        return -EINVAL;
    if (view_needs_label(&query->presentation.view, LABEL_TID))
        return FAIL(-EINVAL, "the store has no thread ids: use --by thread, which gives their names");
    if (targets_count_ways(&query->history.targets) == 0)
        presentation_default_to_services(&query->presentation);
    return query->wants_help ? 0 : history_settle_range(&query->history, query->wants_list);
}

static struct history_choice choice_of(const struct query *query, enum event_kind kind)
{
    return (struct history_choice){kind, label_filter_of_processes(&query->presentation.view.filter),
                                   .presentation = query->wants_list ? NULL : &query->presentation};
}

static int list(const struct query *query)
{
    const struct history_choice choice = choice_of(query, (enum event_kind)__builtin_ctz(query->kinds));
    AUTO(reading_done) struct reading reading = {0};
    if (history_read(&query->history, &choice, &reading) < 0)
        return -EIO;
    if (reading.inventory.services.count == 0)
        return history_explain_emptiness(&query->history, &choice);
    if (query->wants_only_processes) {
        inventory_print_processes(&reading.inventory, choice.kind, SIZE_MAX, stdout);
        return 0;
    }
    inventory_print_services(&reading.inventory, choice.kind, stdout);
    (void)fflush(stdout);
    FILE *aside = isatty(STDOUT_FILENO) ? stdout : stderr; /* a pipe gets one table, which a program can read */
    (void)fputc('\n', aside);
    inventory_print_processes(&reading.inventory, choice.kind, MAX_PROCESSES_BESIDE_SERVICES, aside);
    return 0;
}

static void summarize(const struct reading *reading, bool names_kind, struct text *lines)
{
    const struct profile *profile = &reading->profile;
    char start[TIME_TEXT_BYTES];
    char end[TIME_TEXT_BYTES];
    if (profile->has_mixed_rates)
        text_add(lines, "the windows were sampled at different rates: counts are scaled to the highest\n");
    if (reading->has_too_many_times)
        text_printf(lines, "there is no timeline for over %u samples: ask for a shorter time\n", READING_MAX_MOMENTS);
    if (names_kind)
        text_printf(lines, "%s: ", event_kinds[profile->event].name);
    if (profile->samples.count == 0) {
        text_add(lines, "no samples\n");
        return;
    }
    text_printf(lines, "%" PRIu64 " samples in %zu window%s, from %s to %s: %s\n", profile_count_samples(profile),
                reading->window_count, reading->window_count == 1 ? "" : "s", times_format(profile->start, start),
                times_format(profile->end, end), profile_string(profile, profile->comments.items[0]));
}

static int show(const struct query *query)
{
    AUTO(bundle_done) struct bundle bundle = {.kinds = query->kinds};
    AUTO_TEXT struct text summary = {0};
    size_t sample_count = 0;
    EVENT_FOREACH(kind, query->kinds) {
        const struct history_choice choice = choice_of(query, kind);
        AUTO(reading_done) struct reading reading = {0};
        if (history_read(&query->history, &choice, &reading) < 0)
            return -EIO;
        summarize(&reading, bundle_has_several(&bundle), &summary);
        sample_count += reading.profile.samples.count;
        bundle.profiles[kind] = reading.profile;
        reading.profile = (struct profile){0};
    }
    const struct history_choice first = choice_of(query, bundle_first(&bundle)->event);
    if (sample_count == 0)
        return history_explain_emptiness(&query->history, &first);
    if (!presentation_check_bundle_labels(&query->presentation, &bundle))
        return -ENODATA;
    const int result = presentation_write_bundle(&query->presentation, &bundle);
    for (char *rest = summary.bytes; result == 0 && rest && *rest;)
        message("%s", strsep(&rest, "\n"));
    return result;
}

int command_query(int argc, char **argv)
{
    AUTO(query_done) struct query query = {.history = HISTORY_CLOSED};
    if (parse_query(argc, argv, &query) < 0)
        return STATUS_USAGE;
    if (query.wants_help)
        return arguments_print_help(help);
    const int status = presentation_prepare(&query.presentation);
    if (status != STATUS_OK)
        return status;
    return history_open(&query.history) < 0 || (query.wants_list ? list(&query) : show(&query)) < 0 ? STATUS_FAILURE
                                                                                                    : STATUS_OK;
}
