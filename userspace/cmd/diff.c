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
    "\n"
    "  --scale HOW           time: BEFORE is scaled to the length of AFTER (default if both know theirs)\n"
    "                        total: to its total (default otherwise)\n"
    "                        none: not at all, as for two runs of one job (default for heaps)\n" PRESENTATION_HELP(
        "text") "  --lines               compare source lines, where the files have them\n"
                "  -h, --help            show this text\n";

enum {
    OPTION_SCALE = FIRST_COMMAND_OPTION
};

struct request {
    const char *paths[2];
    size_t path_count;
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
    if (option != OPTION_SCALE)
        return presentation_take_option(&request->presentation, option, value);
    const int index = arguments_choice("--scale", value, scales, COUNT_OF(scales));
    request->scale = (enum exhibit_scale)(SCALE_TOTAL + MAX(index, 0));
    return MIN(index, 0);
}

static int read_side(const char *path, struct profile *profile)
{
    const int result = input_file_read(path, profile);
    return result == 0 && profile->samples.count == 0 ? FAIL(-ENODATA, "%s has no samples", input_file_name(path))
                                                      : result;
}

static int run(const struct request *request)
{
    AUTO(profile_done) struct profile before = {0};
    AUTO(profile_done) struct profile after = {0};
    if (read_side(request->paths[0], &before) < 0 || read_side(request->paths[1], &after) < 0 ||
        input_file_align(&before, &after) < 0)
        return -EBADMSG;
    if (before.event != after.event && before.event != EVENT_UNKNOWN && after.event != EVENT_UNKNOWN)
        return FAIL(-EXDEV, "the two measure different things (%s, %s): compare profiles of one kind",
                    event_kinds[before.event].title, event_kinds[after.event].title);
    input_file_tell_decimals(&after);
    return presentation_compare(&request->presentation, &before, &after, request->scale);
}

int command_diff(int argc, char **argv)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},
        {"scale", required_argument, NULL, OPTION_SCALE},
        PRESENTATION_OPTIONS,
        PRESENTATION_LINES_OPTION,
        {0},
    };
    AUTO(request_done) struct request request = {.presentation.prefers_text = true};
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
    const int status = presentation_prepare(&request.presentation);
    if (status != STATUS_OK)
        return status;
    return run(&request) < 0 ? STATUS_FAILURE : STATUS_OK;
}
