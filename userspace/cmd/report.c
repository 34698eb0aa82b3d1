/* dnprof report: merges and converts profiles. */
#include "userspace/cmd/commands.h"
#include "userspace/cmd/input_file.h"
#include "userspace/cmd/presentation.h"
#include "userspace/support/message.h"

static const char help[] =
    "Usage: dnprof report [FILE...] [OPTION...]\n"
    "\n"
    "Merges captures, and folded and pprof files of any tool, and writes them in any format.\n"
    "Without a FILE, or for -, it reads standard input.\n"
    "\n" PRESENTATION_HELP("folded") "  --lines               show source lines, where a file has them\n"
                                     "  -h, --help            show this text\n";

struct request {
    ARRAY(const char *) paths;
    struct presentation presentation;
};

static void request_done(struct request *request)
{
    ARRAY_DONE(&request->paths);
    presentation_done(&request->presentation);
}

static int add_file(struct profile *profile, const char *path)
{
    AUTO(profile_done) struct profile next = {0};
    if (input_file_read(path, &next) < 0 || input_file_align(profile, &next) < 0)
        return -EBADMSG;
    const int result = profile_merge(profile, &next);
    if (result == -EXDEV)
        return FAIL(result, "%s measures something else (%s) than the files before it (%s): report them apart",
                    input_file_name(path), event_kinds[next.event].title, event_kinds[profile->event].title);
    if (result == -EFBIG)
        return FAIL(result, "with %s the counts add up to more than 63 bits hold", input_file_name(path));
    return result < 0 ? FAIL(result, "out of memory") : 0;
}

static int run(struct request *request)
{
    AUTO(profile_done) struct profile profile = {0};
    int result = input_file_read(request->paths.count > 0 ? request->paths.items[0] : "-", &profile);
    for (size_t i = 1; i < request->paths.count && result == 0; i++)
        result = add_file(&profile, request->paths.items[i]);
    if (result < 0)
        return result;
    if (profile.samples.count == 0)
        return FAIL(-ENODATA, "the input has no samples");
    if (profile.prefers_lines && request->presentation.view.lines == VIEW_LINES_DROPPED)
        request->presentation.view.lines = VIEW_LINES_IN_NAMES;
    if (profile.prefers_services)
        presentation_default_to_services(&request->presentation);
    if (profile.has_mixed_rates)
        message("the files were sampled at different rates: counts are scaled to the highest");
    input_file_tell_decimals(&profile);
    return presentation_write(&request->presentation, &profile);
}

int command_report(int argc, char **argv)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'}, PRESENTATION_OPTIONS, PRESENTATION_LINES_OPTION, {0}};
    AUTO(request_done) struct request request = {0};
    for (int option; (option = arguments_next(argc, argv, "-ho:", options)) != -1;) {
        if (option == 'h')
            return arguments_print_help(help);
        if (option == ARGUMENTS_OPERAND ? ARRAY_PUSH(&request.paths, optarg) < 0
                                        : presentation_take_option(&request.presentation, option, optarg) < 0)
            return STATUS_USAGE;
    }
    while (optind < argc)
        if (ARRAY_PUSH(&request.paths, argv[optind++]) < 0)
            return STATUS_FAILURE;
    if (request.paths.count == 0 && isatty(STDIN_FILENO))
        return FAIL(STATUS_USAGE, "give the files to read, or pipe one in: see `dnprof report --help`");
    const int status = presentation_prepare(&request.presentation);
    if (status != STATUS_OK)
        return status;
    return run(&request) < 0 ? STATUS_FAILURE : STATUS_OK;
}
