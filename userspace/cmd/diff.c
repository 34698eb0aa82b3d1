/* dnprof diff: shows what changed between two profiles. */
#include "userspace/cmd/commands.h"
#include "userspace/cmd/input_file.h"
#include "userspace/cmd/presentation.h"
#include "userspace/support/message.h"

static const char help[] =
    "Usage: dnprof diff BEFORE AFTER [OPTION...]\n"
    "\n"
    "Ranks what grew and what shrank, and marks with ~ what is within sampling noise. As html it\n"
    "is a differential flame graph. The files are any that `dnprof report` reads.\n"
    "--by also takes any other label that they have.\n"
    "\n"
    "  --event KIND          of files with several kinds of event, compare this one, such as cpu\n"
    "  --scale HOW           time: BEFORE is scaled to the length of AFTER (default if both know theirs)\n"
    "                        total: to its total (default otherwise)\n"
    "                        none: not at all, as for two runs of one job (default for heaps)\n" PRESENTATION_HELP(
        "text") PRESENTATION_SAMPLE_HELP "  --lines               compare source lines, where the files have them\n"
                                         "  -h, --help            show this text\n";

enum {
    OPTION_SCALE = FIRST_COMMAND_OPTION,
    OPTION_EVENT,
};

struct request {
    const char *paths[2];
    size_t path_count;
    unsigned kinds; /* one, or 0 for whichever the files have */
    enum exhibit_scale scale;
    struct presentation presentation;
};

static void request_done(struct request *request)
{
    presentation_done(&request->presentation);
}

static int take_option(struct request *request, int option, const char *value)
{
    static const char *const scales[] = {"total", "time", "none"};
    if (option == ARGUMENTS_OPERAND) {
        if (request->path_count++ < COUNT_OF(request->paths))
            request->paths[request->path_count - 1] = value;
        return 0;
    }
    if (option == OPTION_EVENT)
        return arguments_event_kinds("--event", value, INPUT_FILE_KINDS, &request->kinds);
    if (option != OPTION_SCALE)
        return presentation_take_option(&request->presentation, option, value);
    const int index = arguments_choice("--scale", value, scales, COUNT_OF(scales));
    request->scale = (enum exhibit_scale)(SCALE_TOTAL + MAX(index, 0));
    return MIN(index, 0);
}

/* Leaves a bundle of one kind. Returns an exit status. */
static int read_side(const char *path, unsigned kinds, struct bundle *bundle)
{
    if (input_file_read(path, kinds, bundle) < 0)
        return STATUS_FAILURE;
    if (bundle_has_several(bundle)) {
        AUTO_TEXT struct text names = {0};
        input_file_add_kinds(bundle->kinds, &names);
        return FAIL(STATUS_USAGE, "%s has several kinds of event (%s): choose one with --event", input_file_name(path),
                    text_string(&names));
    }
    return bundle_first(bundle)->samples.count == 0 ? FAIL(STATUS_FAILURE, "%s has no samples", input_file_name(path))
                                                    : STATUS_OK;
}

static void sides_done(struct bundle (*sides)[2])
{
    bundle_done(&(*sides)[0]);
    bundle_done(&(*sides)[1]);
}

/* Returns the exit status. */
static int run(const struct request *request)
{
    AUTO(sides_done) struct bundle sides[2] = {0};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        const int status = read_side(request->paths[i], request->kinds, &sides[i]);
        if (status != STATUS_OK)
            return status;
    }
    struct profile *before = bundle_first(&sides[0]);
    struct profile *after = bundle_first(&sides[1]);
    if (input_file_align(before, after) < 0)
        return STATUS_FAILURE;
    if (before->event != after->event && before->event != EVENT_UNKNOWN && after->event != EVENT_UNKNOWN)
        return FAIL(STATUS_FAILURE, "the two measure different things (%s, %s): compare profiles of one kind",
                    event_kinds[before->event].title, event_kinds[after->event].title);
    if (presentation_check_roots(&request->presentation, sides, COUNT_OF(sides)) < 0)
        return STATUS_USAGE;
    if (!presentation_check_labels(&request->presentation, (const struct profile *[]){before, after}, 2))
        return STATUS_FAILURE;
    input_file_tell_decimals(after);
    return presentation_compare(&request->presentation, before, after, request->scale) < 0 ? STATUS_FAILURE : STATUS_OK;
}

int command_diff(int argc, char **argv)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},
        {"event", required_argument, NULL, OPTION_EVENT},
        {"scale", required_argument, NULL, OPTION_SCALE},
        PRESENTATION_OPTIONS,
        PRESENTATION_SAMPLE_OPTIONS,
        PRESENTATION_LINES_OPTION,
        {0},
    };
    AUTO(request_done) struct request request = {.presentation = {.prefers_text = true, .takes_any_label = true}};
    for (int option; (option = arguments_next(argc, argv, "-ho:", options)) != -1;) {
        if (option == 'h')
            return arguments_print_help(help);
        if (take_option(&request, option, optarg) < 0)
            return STATUS_USAGE;
    }
    while (optind < argc)
        (void)take_option(&request, ARGUMENTS_OPERAND, argv[optind++]);
    if (request.path_count != 2)
        return FAIL(STATUS_USAGE, "give two files, the earlier first: see `dnprof diff --help`");
    if (__builtin_popcount(request.kinds) > 1)
        return FAIL(STATUS_USAGE, "diff compares one kind of event at a time: give --event only one");
    const int status = presentation_prepare(&request.presentation);
    return status != STATUS_OK ? status : run(&request);
}
