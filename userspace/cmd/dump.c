/* dnprof dump: what processes are doing now. It sends them nothing. */
#include <stdio.h>

#include "userspace/cmd/commands.h"
#include "userspace/cmd/dump_formats.h"
#include "userspace/cmd/targets.h"
#include "userspace/session/session.h"
#include "userspace/support/message.h"

/* Nothing is sampled at it, but it sets the size of the ring. */
#define NOMINAL_HZ 99

static const char help[] =
    "Usage: dnprof dump (--pid PID | --service NAME | --container ID | --pod UID) [--format text|json]\n"
    "\n"
    "Shows what a process is doing now: any deadlock, the thread pool and its queues, who waits for\n"
    "whose lock, the pending awaits by endpoint, and the threads grouped by their stacks.\n"
    "The process is not paused, and is sent nothing.\n"
    "\n" TARGETS_HELP "  --format FORMAT       text (default), or json, which has every thread and frame\n"
    "  -h, --help            show this text\n";

enum dump_option {
    OPTION_FORMAT = 256,
};

struct request {
    struct targets targets;
    bool wants_json, wants_help;
};

struct dumps {
    ARRAY(struct dump) of_processes;
};

static void request_done(struct request *request)
{
    targets_done(&request->targets);
}

static void dumps_done(struct dumps *dumps)
{
    ARRAY_FOREACH(dump, &dumps->of_processes)
        dump_done(dump);
    ARRAY_DONE(&dumps->of_processes);
}

static int take_option(struct request *request, int option, const char *value)
{
    static const char *const formats[] = {"text", "json"};
    int format;
    switch (option) {
    case 'h':
        request->wants_help = true;
        return 0;
    case OPTION_FORMAT:
        format = arguments_choice("--format", value, formats, COUNT_OF(formats));
        request->wants_json = format == 1;
        return format;
    default:
        return targets_have_option(option) ? targets_take_option(&request->targets, option, value) : -EINVAL;
    }
}

static int parse_request(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},
        TARGETS_OPTIONS,
        {"format", required_argument, NULL, OPTION_FORMAT},
        {0},
    };
    for (int option; (option = arguments_next(argc, argv, "hp:", options)) != -1;)
        if (take_option(request, option, optarg) < 0)
            return -EINVAL;
    if (!request->wants_help && targets_count_ways(&request->targets) != 1)
        return FAIL(-EINVAL, "say what to dump: " TARGETS_HINT);
    return 0;
}

/* One process that fails does not keep the others from being shown. */
static int take_each(const struct targets *targets, struct session *session, struct dumps *dumps)
{
    const size_t count = session->roster.subjects.count;
    session->roster.options.rules = NULL; /* no more are to join */
    if (count == 0 && session->roster.has_missed_processes)
        return FAIL(-EMFILE, "no process could be opened: " OUT_OF_DESCRIPTORS);
    if (count == 0) {
        AUTO_TEXT struct text why = {0};
        targets_explain_absence(targets, &why);
        return FAIL(-ESRCH, "%s; `dnprof ps` lists those that do", why.length > 0 ? why.bytes : "no such process ran");
    }
    int error = 0;
    for (size_t i = 0; i < count; i++) {
        struct dump dump = {0};
        int result = dump_take(&dump, session->roster.subjects.items[i], &session->intake.unwinder);
        if (result == 0)
            result = ARRAY_PUSH(&dumps->of_processes, dump);
        if (result < 0) {
            error =
                FAIL(result, "no dump of pid %d: %s", dump.pid, result == -ESRCH ? "it has ended" : "out of memory");
            dump_done(&dump);
        }
    }
    return error;
}

static int take_dumps(const struct request *request, struct dumps *dumps)
{
    const struct session_options options = {
        .kinds = EVENT_BIT(EVENT_LOCK),
        .hz = NOMINAL_HZ,
        .follows_awaits = true,
        .attach.mode = PERF_MAP_NEVER,
        .rules = request->targets.rules.rules.count > 0 ? &request->targets.rules : NULL,
    };
    AUTO(session_done) struct session session;
    AUTO_TEXT struct text why = {0};
    int result = session_init(&session, &options, &why);
    for (size_t i = 0; i < request->targets.pids.count && result == 0; i++)
        result = session_add(&session, request->targets.pids.items[i], &why);
    if (result == 0)
        result = session_start(&session, &why);
    if (result < 0)
        return FAIL(result, "%s", why.length > 0 ? text_string(&why) : strerror(-result));
    result = take_each(&request->targets, &session, dumps);
    session_stop(&session);
    return result;
}

int command_dump(int argc, char **argv)
{
    AUTO(request_done) struct request request = {0};
    if (parse_request(argc, argv, &request) < 0)
        return STATUS_USAGE;
    if (request.wants_help)
        return arguments_print_help(help);
    AUTO(dumps_done) struct dumps dumps = {0};
    const int result = take_dumps(&request, &dumps);
    if (dumps.of_processes.count == 0)
        return STATUS_FAILURE;
    AUTO_TEXT struct text out = {0};
    if ((request.wants_json ? dump_format_json : dump_format_text)(dumps.of_processes.items, dumps.of_processes.count,
                                                                   &out) < 0)
        return FAIL(STATUS_FAILURE, "out of memory");
    (void)fputs(text_string(&out), stdout);
    return result < 0 ? STATUS_FAILURE : STATUS_OK;
}
