/* dnprof diff: shows what changed between two profiles, two sets of runs, or two releases in the store. */
#include <math.h>

#include "userspace/cmd/commands.h"
#include "userspace/cmd/input_file.h"
#include "userspace/cmd/releases.h"
#include "userspace/support/message.h"
#include "userspace/support/times.h"

#define MAX_PERCENT 1e6

static const char help[] =
    "Usage: dnprof diff BEFORE AFTER [OPTION...]\n"
    "       dnprof diff --before FILE... --after FILE... [OPTION...]\n"
    "       dnprof diff --store DIR --before LABEL=PATTERN --after LABEL=PATTERN [OPTION...]\n"
    "\n"
    "Ranks what grew and what shrank, and marks with ~ what is within noise. As html it\n"
    "is a differential flame graph. The files are any that `dnprof report` reads.\n"
    "--by also takes any other label that they have.\n"
    "\n"
    "  --before FILE...      several runs of each side, which show how much runs differ by chance\n"
    "  --after FILE...\n"
    "  --fail-above PERCENT  exit with status 3 if the total, or what --focus keeps, grew by more\n"
    "  --event KIND          of files with several kinds of event, compare this one, such as cpu\n"
    "  --scale HOW           none: not at all (default for two launched commands, and for heaps)\n"
    "                        time: BEFORE is scaled to the length of AFTER (default if both know theirs)\n"
    "                        total: to its total (default otherwise)\n" PRESENTATION_HELP("text")
        PRESENTATION_SAMPLE_HELP
    "  --lines               compare source lines, where the files have them\n"
    "  -h, --help            show this text\n"
    "\n"
    "To compare processes in the daemon's store, as in --before version=1.4.0 --after version=1.5.0:\n"
    "\n"
    "  --store DIR           usually " STORE_DEFAULT_PATH "\n"
    "  --warm-up TIME        leave out so much of the start of each process (default: 2m)\n"
    "  --since TIME          default: all that the store has\n"
    "  --until TIME\n" TARGETS_HELP;

enum {
    OPTION_SCALE = FIRST_COMMAND_OPTION,
    OPTION_EVENT,
    OPTION_BEFORE,
    OPTION_AFTER,
    OPTION_FAIL_ABOVE,
    OPTION_WARM_UP,
};

typedef ARRAY(const char *) path_list;

struct request {
    path_list operands, paths[2];
    path_list *open_list; /* that gets the next file */
    unsigned kinds;       /* one, or 0 for whichever the files have */
    struct comparison comparison;
    double most_growth; /* in percent */
    struct presentation presentation;
    struct releases releases;
    bool needs_store; /* an option has been given that is only for that */
};

static void request_done(struct request *request)
{
    ARRAY_DONE(&request->operands);
    ARRAY_DONE(&request->paths[SIDE_BEFORE]);
    ARRAY_DONE(&request->paths[SIDE_AFTER]);
    comparison_done(&request->comparison);
    history_done(&request->releases.history);
    presentation_done(&request->presentation);
}

static int take_limit(struct request *request, const char *value)
{
    char *end;
    request->most_growth = strtod(value, &end);
    request->comparison.is_gate = true;
    if (!is_digit(value[0]) || (*end && strcmp(end, "%") != 0) || request->most_growth > MAX_PERCENT)
        return FAIL(-EINVAL, "--fail-above takes a percentage, such as 10 or 2.5%%, not '%s'", value);
    return 0;
}

static int take_store_option(struct request *request, int option, const char *value)
{
    request->needs_store = true;
    if (option != OPTION_WARM_UP)
        return history_take_option(&request->releases.history, option, value);
    if (!times_parse_duration(strcmp(value, "0") == 0 ? "0s" : value, &request->releases.warm_up))
        return FAIL(-EINVAL, "--warm-up takes a time with its unit, such as 30s or 5m, not '%s'", value);
    return 0;
}

static int take_option(struct request *request, int option, const char *value)
{
    static const char *const scales[] = {"total", "time", "none"};
    if (option == OPTION_BEFORE || option == OPTION_AFTER)
        request->open_list = &request->paths[option == OPTION_BEFORE ? SIDE_BEFORE : SIDE_AFTER];
    if (option == OPTION_BEFORE || option == OPTION_AFTER || option == ARGUMENTS_OPERAND)
        return ARRAY_PUSH(request->open_list, value);
    if (option == OPTION_WARM_UP || history_has_option(option))
        return take_store_option(request, option, value);
    if (option == OPTION_EVENT)
        return arguments_event_kinds("--event", value, INPUT_FILE_KINDS, &request->kinds);
    if (option == OPTION_FAIL_ABOVE)
        return take_limit(request, value);
    if (option != OPTION_SCALE)
        return presentation_take_option(&request->presentation, option, value);
    const int index = arguments_choice("--scale", value, scales, COUNT_OF(scales));
    request->comparison.scale = (enum exhibit_scale)(SCALE_TOTAL + MAX(index, 0));
    return MIN(index, 0);
}

/* Returns an exit status. */
static int read_run(struct request *request, enum exhibit_side side, const char *path)
{
    AUTO(bundle_done) struct bundle bundle = {0};
    if (input_file_read(path, request->kinds, &bundle) < 0)
        return STATUS_FAILURE;
    if (bundle_has_several(&bundle)) {
        AUTO_TEXT struct text names = {0};
        input_file_add_kinds(bundle.kinds, &names);
        return FAIL(STATUS_USAGE, "%s has several kinds of event (%s): choose one with --event", input_file_name(path),
                    text_string(&names));
    }
    struct profile *profile = bundle_first(&bundle);
    if (profile->samples.count == 0)
        return FAIL(STATUS_FAILURE, "%s has no samples", input_file_name(path));
    if (ARRAY_PUSH(&request->comparison.runs[side], *profile) < 0)
        return FAIL(STATUS_FAILURE, "out of memory");
    *profile = (struct profile){0};
    return STATUS_OK;
}

/* Returns the exit status. */
static int run(struct request *request)
{
    struct comparison *comparison = &request->comparison;
    int status =
        request->needs_store ? releases_read(&request->releases, &request->presentation, comparison) : STATUS_OK;
    for (enum exhibit_side side = SIDE_BEFORE + 1; !request->needs_store && side-- > 0;)
        for (size_t i = 0; i < request->paths[side].count && status == STATUS_OK; i++)
            status = read_run(request, side, request->paths[side].items[i]);
    if (status == STATUS_OK)
        status = comparison_write(comparison, &request->presentation);
    if (status != STATUS_OK || !comparison->is_gate || 100 * comparison->growth <= request->most_growth)
        return status;
    const char *what = request->presentation.view.focus ? "what is in focus" : "the total";
    if (isinf(comparison->growth))
        return FAIL(STATUS_GREW, "%s grew from nothing, which is more than the %g%% allowed", what,
                    request->most_growth);
    return FAIL(STATUS_GREW, "%s grew by %.1f%%, which is more than the %g%% allowed%s", what, 100 * comparison->growth,
                request->most_growth,
                comparison->is_noise ? ", though within noise: take more runs, or a higher --hz" : "");
}

static int settle_paths(struct request *request)
{
    const path_list *operands = &request->operands;
    if (request->open_list == operands && operands->count == 2 &&
        (ARRAY_PUSH(&request->paths[SIDE_BEFORE], operands->items[0]) < 0 ||
         ARRAY_PUSH(&request->paths[SIDE_AFTER], operands->items[1]) < 0))
        return FAIL(-ENOMEM, "out of memory");
    if (request->paths[SIDE_BEFORE].count == 0 || request->paths[SIDE_AFTER].count == 0 ||
        (request->open_list != operands && operands->count > 0))
        return FAIL(-EINVAL, "give two files, the earlier first, or some behind --before and some behind --after: see "
                             "`dnprof diff --help`");
    return 0;
}

/* What follows --before and --after is then conditions. */
static int settle_releases(struct request *request)
{
    struct releases *releases = &request->releases;
    if (!releases->history.path || request->operands.count > 0 || request->paths[SIDE_BEFORE].count == 0 ||
        request->paths[SIDE_AFTER].count == 0)
        return FAIL(-EINVAL, "to compare releases, give --store DIR --before version=OLD --after version=NEW, and no "
                             "file: see `dnprof diff --help`");
    if (request->kinds & ~STORE_KINDS)
        return FAIL(-EINVAL, "with --store, --event takes cpu, wall, alloc, exception or lock");
    releases->kind = request->kinds ? (enum event_kind)__builtin_ctz(request->kinds) : EVENT_CPU;
    for (enum exhibit_side side = SIDE_BEFORE + 1; side-- > 0;)
        ARRAY_FOREACH(condition, &request->paths[side])
            if (presentation_take_condition(&request->presentation, side == SIDE_BEFORE ? "--before" : "--after",
                                            *condition, &releases->conditions[side]) < 0)
                return -EINVAL;
    return 0;
}

int command_diff(int argc, char **argv)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},
        {"event", required_argument, NULL, OPTION_EVENT},
        {"scale", required_argument, NULL, OPTION_SCALE},
        {"before", required_argument, NULL, OPTION_BEFORE},
        {"after", required_argument, NULL, OPTION_AFTER},
        {"fail-above", required_argument, NULL, OPTION_FAIL_ABOVE},
        {"warm-up", required_argument, NULL, OPTION_WARM_UP},
        HISTORY_OPTIONS,
        PRESENTATION_OPTIONS,
        PRESENTATION_SAMPLE_OPTIONS,
        PRESENTATION_LINES_OPTION,
        {0},
    };
    AUTO(request_done)
    struct request request = {.presentation = {.prefers_text = true, .takes_any_label = true, .compares = true},
                              .releases = {.history = HISTORY_CLOSED, .warm_up = RELEASES_DEFAULT_WARM_UP}};
    request.open_list = &request.operands;
    for (int option; (option = arguments_next(argc, argv, "-ho:p:", options)) != -1;) {
        if (option == 'h')
            return arguments_print_help(help);
        if (take_option(&request, option, optarg) < 0)
            return STATUS_USAGE;
    }
    while (optind < argc)
        (void)take_option(&request, ARGUMENTS_OPERAND, argv[optind++]);
    if ((request.needs_store ? settle_releases(&request) : settle_paths(&request)) < 0)
        return STATUS_USAGE;
    if (__builtin_popcount(request.kinds) > 1)
        return FAIL(STATUS_USAGE, "diff compares one kind of event at a time: give --event only one");
    const int status = presentation_prepare(&request.presentation);
    return status != STATUS_OK ? status : run(&request);
}
