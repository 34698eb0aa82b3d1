/* dnprof report: merges and converts profiles. */
#include <sys/stat.h>

#include "base/clock.h"
#include "userspace/cmd/commands.h"
#include "userspace/cmd/input_file.h"
#include "userspace/cmd/presentation.h"
#include "userspace/support/message.h"
#include "userspace/support/times.h"

#define MAX_OFFSET_SECONDS 1e9

static const char help[] =
    "Usage: dnprof report [FILE...] [OPTION...]\n"
    "\n"
    "Merges captures, .nettrace files, and folded and pprof files of any tool, and writes them in\n"
    "any format. Without a FILE, or for -, it reads standard input.\n"
    "--by also takes any other label that the files have.\n"
    "\n"
    "  --event LIST          of a file with several kinds of event, take only these, such as\n"
    "                        cpu,wall (default: all)\n"
    "  --since TIME          only the samples from then on: +2.5 is so many seconds into the\n"
    "  --until TIME          profile, and other times are as for `dnprof query`\n" PRESENTATION_HELP(
        "text on a terminal, and folded elsewhere") PRESENTATION_SAMPLE_HELP
    "  --lines               show source lines, where a file has them\n"
    "  -h, --help            show this text\n";

enum {
    OPTION_EVENT = FIRST_COMMAND_OPTION,
    OPTION_SINCE,
    OPTION_UNTIL,
};

/* One end of a stretch of time. */
struct bound {
    uint64_t time; /* 0 for none */
    bool is_from_start;
};

struct request {
    struct bound since, until;
    ARRAY(const char *) paths;
    unsigned kinds; /* 0 for all */
    struct presentation presentation;
};

static void request_done(struct request *request)
{
    ARRAY_DONE(&request->paths);
    presentation_done(&request->presentation);
}

static int take_bound(const char *option, const char *text, struct bound *bound)
{
    char *end = NULL;
    bound->is_from_start = text[0] == '+';
    const double seconds = bound->is_from_start && is_digit(text[1]) ? strtod(text, &end) : -1;
    if (end && !*end && seconds < MAX_OFFSET_SECONDS)
        bound->time = times_from_seconds(seconds);
    else if (bound->is_from_start ? !times_parse_duration(text + 1, &bound->time)
                                  : !times_parse(text, clock_now() + clock_wall_offset(), 0, &bound->time))
        return FAIL(-EINVAL, "%s takes a time such as +2.5, +1m30s, 03:10:20 or '2026-12-25 03:10', not '%s'", option,
                    text);
    return 0;
}

static int take_option(struct request *request, int option, const char *value)
{
    if (option == ARGUMENTS_OPERAND)
        return ARRAY_PUSH(&request->paths, value);
    if (option == OPTION_EVENT)
        return arguments_event_kinds("--event", value, INPUT_FILE_KINDS, &request->kinds);
    if (option == OPTION_SINCE)
        return take_bound("--since", value, &request->since);
    if (option == OPTION_UNTIL)
        return take_bound("--until", value, &request->until);
    return presentation_take_option(&request->presentation, option, value);
}

static int merge(const struct request *request, const char *path, struct profile *profile, struct profile *next)
{
    const bool had_times = profile->moments.count > 0 || next->moments.count > 0;
    AUTO_TEXT struct text why = {0};
    int result = input_file_align(profile, next);
    if (result < 0)
        return result;
    result = profile_merge(profile, next, &why);
    if (result < 0)
        return FAIL(result, "with %s %s", input_file_name(path), text_string(&why));
    if (had_times && profile->moments.count == 0 && request->presentation.view.keeps_times)
        message("only some of the files have the times of their %s samples, so the result has none",
                event_kinds[profile->event].name);
    return 0;
}

static int report_other_kinds(const char *path, struct bundle *bundle, struct bundle *next)
{
    if (!bundle_has_several(bundle) && !bundle_has_several(next))
        return FAIL(-EINVAL, "%s measures something else (%s) than the files before it (%s): report them apart",
                    input_file_name(path), event_kinds[bundle_first(next)->event].title,
                    event_kinds[bundle_first(bundle)->event].title);
    AUTO_TEXT struct text theirs = {0};
    AUTO_TEXT struct text ours = {0};
    input_file_add_kinds(next->kinds, &theirs);
    input_file_add_kinds(bundle->kinds, &ours);
    return FAIL(-EINVAL, "%s has %s, and the files before it have %s: %s", input_file_name(path), text_string(&theirs),
                text_string(&ours),
                bundle->kinds & next->kinds ? "choose what all have with --event" : "report them apart");
}

/* All files must have the same kinds, or the result would have some of them for a longer time than others. Bare counts
 * go with any one kind. */
static int add_file(const struct request *request, struct bundle *bundle, const char *path)
{
    AUTO(bundle_done) struct bundle next = {0};
    int result = input_file_read(path, request->kinds, &next);
    if (result < 0)
        return result;
    const unsigned bare = EVENT_BIT(EVENT_UNKNOWN);
    if (next.kinds == bare && !bundle_has_several(bundle))
        return merge(request, path, bundle_first(bundle), bundle_first(&next));
    if (bundle->kinds == bare && !bundle_has_several(&next)) {
        bundle->kinds = next.kinds;
        *bundle_first(bundle) = bundle->profiles[EVENT_UNKNOWN];
        bundle->profiles[EVENT_UNKNOWN] = (struct profile){0};
    }
    if (bundle->kinds != next.kinds)
        return report_other_kinds(path, bundle, &next);
    EVENT_FOREACH(kind, next.kinds)
        if (result == 0)
            result = merge(request, path, &bundle->profiles[kind], &next.profiles[kind]);
    return result;
}

static int settle_range(struct request *request, const struct profile *profile)
{
    struct view_options *view = &request->presentation.view;
    view->since = request->since.time + (request->since.is_from_start ? MAX(profile->start, 1) : 0);
    view->until = request->until.time + (request->until.is_from_start ? MAX(profile->start, 1) : 0);
    char start[TIME_TEXT_BYTES];
    if (view->until && view->until <= view->since)
        return FAIL(-EINVAL, "--until is not after --since: swap them");
    if (profile->end > profile->start &&
        (view->since >= profile->end || (view->until && view->until <= profile->start)))
        return FAIL(-EINVAL, "that time is outside the profile, which lasts %.1f s from %s",
                    clock_in_seconds(profile->end - profile->start), times_format(profile->start, start));
    return 0;
}

static bool can_be_read_again(const char *path)
{
    struct stat status;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* Returns the exit status. */
static int run(struct request *request)
{
    AUTO(bundle_done) struct bundle bundle = {0};
    int result = input_file_read(request->paths.count > 0 ? request->paths.items[0] : "-", request->kinds, &bundle);
    for (size_t i = 1; i < request->paths.count && result == 0; i++)
        result = add_file(request, &bundle, request->paths.items[i]);
    if (result < 0)
        return STATUS_FAILURE;
    bool has_samples = false;
    bool has_mixed_rates = false;
    EVENT_FOREACH(kind, bundle.kinds) {
        has_samples |= bundle.profiles[kind].samples.count > 0;
        has_mixed_rates |= bundle.profiles[kind].has_mixed_rates;
    }
    if (!has_samples)
        return FAIL(STATUS_FAILURE, "the input has no samples");
    if (presentation_check_bundle_roots(&request->presentation, &bundle) < 0 ||
        settle_range(request, bundle_first(&bundle)) < 0)
        return STATUS_USAGE;
    if (!presentation_check_bundle_labels(&request->presentation, &bundle))
        return STATUS_FAILURE;
    struct profile *first = bundle_first(&bundle);
    if (first->prefers_lines && request->presentation.view.lines == VIEW_LINES_DROPPED)
        request->presentation.view.lines = VIEW_LINES_IN_NAMES;
    if (first->prefers_services)
        presentation_default_to_services(&request->presentation);
    if (has_mixed_rates)
        message("the files were sampled at different rates: counts are scaled to the highest");
    input_file_tell_decimals(first);
    if (request->paths.count == 1 && can_be_read_again(request->paths.items[0]))
        request->presentation.source = request->paths.items[0];
    return presentation_write_bundle(&request->presentation, &bundle) < 0 ? STATUS_FAILURE : STATUS_OK;
}

int command_report(int argc, char **argv)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},
        {"event", required_argument, NULL, OPTION_EVENT},
        {"since", required_argument, NULL, OPTION_SINCE},
        {"until", required_argument, NULL, OPTION_UNTIL},
        PRESENTATION_OPTIONS,
        PRESENTATION_SAMPLE_OPTIONS,
        PRESENTATION_LINES_OPTION,
        {0},
    };
    AUTO(request_done) struct request request = {.presentation.takes_any_label = true};
    for (int option; (option = arguments_next(argc, argv, "-ho:", options)) != -1;) {
        if (option == 'h')
            return arguments_print_help(help);
        if (take_option(&request, option, optarg) < 0)
            return STATUS_USAGE;
    }
    while (optind < argc)
        if (ARRAY_PUSH(&request.paths, argv[optind++]) < 0)
            return STATUS_FAILURE;
    if (request.paths.count == 0 && isatty(STDIN_FILENO))
        return FAIL(STATUS_USAGE, "give the files to read, or pipe one in: see `dnprof report --help`");
    const int status = presentation_prepare(&request.presentation);
    return status != STATUS_OK ? status : run(&request);
}
