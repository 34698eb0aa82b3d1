/* dnprof profile: samples running processes for a time, and writes their stacks. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/cmd/commands.h"
#include "userspace/cmd/keepsake.h"
#include "userspace/cmd/label_hints.h"
#include "userspace/cmd/presentation.h"
#include "userspace/cmd/summary.h"
#include "userspace/cmd/targets.h"
#include "userspace/process/build_servers.h"
#include "userspace/session/report.h"
#include "userspace/session/session.h"
#include "userspace/sources/calls.h"
#include "userspace/sources/exception.h"
#include "userspace/support/http.h"
#include "userspace/support/message.h"
#include "userspace/support/output_file.h"
#include "userspace/symbols/remote_symbols.h"
#include "userspace/symbols/symbol_server.h"

#define DEFAULT_HZ 99
#define DEFAULT_DURATION SECONDS(10)
#define NO_LIMIT (UINT64_MAX / 2)
#define MIN_AGE_FOR_MAP SECONDS(2)
#define DEFAULT_MAX_SLOWDOWN 10 /* percent */
#define SLOWDOWN_SPAN SECONDS(10)
#define PROGRESS_INTERVAL MILLISECONDS(200)

static const char help[] =
    "Usage: dnprof profile (--pid PID | --service NAME | --container ID | --pod UID | --all) [OPTION...]\n"
    "       dnprof profile [OPTION...] -- COMMAND...\n"
    "\n"
    "Samples running processes, those that start meanwhile too. On a terminal it prints a short\n"
    "report and saves the profile; a pipe gets folded stacks. Ctrl-C ends it early and keeps what\n"
    "has been sampled. A COMMAND is profiled with its children until it exits, and its exit\n"
    "status is passed on.\n"
    "\n" TARGETS_HELP "  --all                 every .NET process\n"
    "  --seconds S           how long to sample, such as 30 or 2m (default: 10; a command: until it exits)\n"
    "  --hz N                samples per second (default: 99)\n"
    "  --event KIND[,KIND]   cpu: threads that are on a CPU (default)\n"
    "                        wall: every thread, by elapsed time, with the reason for each wait\n"
    "                        alloc: allocated bytes by type, from the runtime's events\n"
    "                        await: time that pending requests and tasks spend awaiting\n"
    "                        lock: time blocked on locks, with the holder's stack behind [held by]\n"
    "                        exception: every throw, by type, from the runtime's events\n"
    "                        gc: the pauses of collections, by the stack that triggered each\n"
    "                        calls: every call of a method, counted by hardware breakpoints\n"
    "  --method REGEX        the method whose calls are counted; with :: in it, as in Cart::Add\\(int32,\n"
    "                        it is matched against the name with its parameters\n"
    "  --max-slowdown N      stop counting before that takes N percent of the time (default: 10)\n"
    "  --lines               show source lines, from portable PDBs or a Native AOT .dbg file\n"
    "  --pdb-dir DIR         look for those there too; implies --lines\n"
    "  --record FILE         also write a capture for `dnprof report`; it holds stack memory\n" PRESENTATION_HELP(
        "as said above") PRESENTATION_SAMPLE_HELP
    "  --perf-map MODE       auto: ask the runtime for its perf map unless a hazard is visible "
    "(default)\n"
    "                        force: ask despite the hazards\n"
    "                        never: send the process nothing; the only mode with no risk to it\n"
    "  --jitdump             ask for a jitdump too\n"
    "  --symbol-server[=URL] download native symbols, by default from Microsoft's server\n"
    "  -h, --help            show this text\n";

enum profile_option {
    OPTION_ALL = FIRST_COMMAND_OPTION,
    OPTION_SECONDS,
    OPTION_HZ,
    OPTION_EVENT,
    OPTION_METHOD,
    OPTION_MAX_SLOWDOWN,
    OPTION_PDB_DIR,
    OPTION_RECORD,
    OPTION_PERF_MAP,
    OPTION_JITDUMP,
    OPTION_SYMBOL_SERVER,
};

struct request {
    struct targets targets;
    bool wants_all;
    char **command;
    uint64_t duration;
    struct session_options session;
    struct presentation presentation;
    struct keepsake keepsake;
    bool has_keepsake;
    struct pdb_finder pdbs;
    struct pattern method;
    const char *symbol_server_url;
    bool wants_help;
};

static void request_done(struct request *request)
{
    targets_done(&request->targets);
    keepsake_done(&request->keepsake);
    pdb_finder_done(&request->pdbs);
    pattern_done(&request->method);
    presentation_done(&request->presentation);
}

static int take_events(struct request *request, const char *value)
{
    request->session.kinds = 0;
    return arguments_event_kinds("--event", value, EVENT_BIT(SAMPLED_EVENT_KIND_COUNT) - 1, &request->session.kinds);
}

static int take_method(struct request *request, const char *value)
{
    AUTO_TEXT struct text why = {0};
    if (!value[0] || pattern_add(&request->method, value, &why) < 0)
        return FAIL(
            -EINVAL,
            "--method takes a regular expression, not '%s' (%s): put \\ before a bracket that is part of a name", value,
            value[0] ? text_string(&why) : "it is empty");
    request->session.calls.method = &request->method;
    return 0;
}

static int take_pdb_folder(struct request *request, const char *value)
{
    AUTO_CLOSEDIR DIR *folder = io_open_folder(AT_FDCWD, value);
    if (!folder)
        return FAIL(-EINVAL, "--pdb-dir takes a folder, and %s cannot be opened as one: %s", value, strerror(errno));
    request->presentation.view.lines = VIEW_LINES_IN_NAMES;
    return ARRAY_PUSH(&request->pdbs.folders, value);
}

static int take_option(struct request *request, int option, const char *value)
{
    if (targets_have_option(option))
        return targets_take_option(&request->targets, option, value);
    switch (option) {
    case 'h':
        request->wants_help = true;
        return 0;
    case ARGUMENTS_OPERAND:
        return FAIL(-EINVAL,
                    "unexpected argument '%s': it needs an option before it, or `--` if it is a command to run", value);
    case OPTION_SECONDS:
        return arguments_seconds("--seconds", value, &request->duration);
    case OPTION_ALL:
        request->wants_all = true;
        return 0;
    case OPTION_HZ:
        return arguments_number("--hz", value, SAMPLER_MAX_HZ, &request->session.hz);
    case OPTION_EVENT:
        return take_events(request, value);
    case OPTION_METHOD:
        return take_method(request, value);
    case OPTION_MAX_SLOWDOWN:
        return arguments_number("--max-slowdown", value, 100, &request->session.calls.max_percent);
    case OPTION_PDB_DIR:
        return take_pdb_folder(request, value);
    case OPTION_RECORD:
        request->session.capture_path = value;
        return 0;
    case OPTION_PERF_MAP:
        return arguments_perf_map_mode("--perf-map", value, &request->session.attach.mode);
    case OPTION_JITDUMP:
        request->session.attach.wants_jitdump = true;
        return 0;
    case OPTION_SYMBOL_SERVER:
        request->symbol_server_url = value ? value : SYMBOL_SERVER_DEFAULT_URL;
        if (value && !http_is_url(value))
            return FAIL(-EINVAL, "--symbol-server takes an http:// or https:// address, not '%s'", value);
        return 0;
    default:
        return presentation_take_option(&request->presentation, option, value);
    }
}

static bool needs_requests(const struct view_options *view)
{
    for (size_t i = 0; i < LABEL_OWN_COUNT; i++)
        if (label_is_of_request(label_own_names[i]) && view_needs_label(view, label_own_names[i]))
            return true;
    return false;
}

static int check_labels(const struct request *request)
{
    const struct view_options *view = &request->presentation.view;
    for (size_t i = 0; i < view->filter.count; i++)
        if (arguments_choice("--where", view->filter.conditions[i].name, label_own_names, LABEL_OWN_COUNT) < 0)
            return -EINVAL;
    const unsigned kinds = request->session.kinds;
    if (!(kinds & ~EVENT_KINDS_OF_RUNTIME) && !request->session.calls.is_for_exceptions && needs_requests(view))
        return FAIL(-EINVAL, "%s", label_hints_lack_of_requests((enum event_kind)__builtin_ctz(kinds)));
    return 0;
}

static int settle_calls(struct request *request)
{
    struct call_options *calls = &request->session.calls;
    const bool counts_calls = request->session.kinds & EVENT_BIT(EVENT_CALLS);
    if (counts_calls && !calls->method)
        return FAIL(-EINVAL, "say whose calls to count: give --method REGEX, as in --method 'Cart\\.Add$'");
    calls->is_for_exceptions = !counts_calls && request->session.kinds & EVENT_BIT(EVENT_EXCEPTION) &&
                               needs_requests(&request->presentation.view);
    if (!counts_calls && (calls->method || (calls->max_percent && !calls->is_for_exceptions)))
        return FAIL(-EINVAL, "%s is for counting calls: add --event calls",
                    calls->method ? "--method" : "--max-slowdown");
    if (request->session.kinds == EVENT_BIT(EVENT_CALLS) && request->session.hz)
        return FAIL(-EINVAL, "every call is counted, at no rate: drop --hz");
    calls->max_percent = calls->max_percent ? calls->max_percent : DEFAULT_MAX_SLOWDOWN;
    calls->span = MIN(request->duration, SLOWDOWN_SPAN);
    return calls->is_for_exceptions ? take_method(request, THROWS_DISPATCHER) : 0;
}

static int settle_request(struct request *request)
{
    if (targets_count_ways(&request->targets) + request->wants_all + !!request->command != 1)
        return FAIL(-EINVAL, "say what to profile: give --pid PID, or --service NAME, or --all, or -- COMMAND");
    if (request->targets.pids.count == 0 && !request->command)
        request->session.rules = &request->targets.rules;
    if (request->duration == 0)
        request->duration = request->command ? NO_LIMIT : DEFAULT_DURATION;
    if (request->command)
        request->session.attach.min_age = MIN_AGE_FOR_MAP; /* its start-up is not to pay for one */
    if (settle_calls(request) < 0)
        return -EINVAL;
    if (request->wants_all)
        presentation_default_to_services(&request->presentation);
    if (request->session.attach.wants_jitdump && request->session.attach.mode == PERF_MAP_NEVER)
        return FAIL(-EINVAL, "--jitdump asks the runtime for a file, which --perf-map never forbids: drop one of them");
    if (request->session.kinds == EVENT_BIT(EVENT_ALLOC) && request->session.hz)
        return FAIL(-EINVAL, "the runtime samples allocations at its own rate, about every 100 KB: drop --hz");
    if (!(request->session.kinds & ~EVENT_KINDS_OF_RUNTIME) && request->session.hz)
        return FAIL(-EINVAL, "the runtime reports every such event, at no rate: drop --hz");
    if (request->session.kinds & EVENT_BIT(EVENT_AWAIT) && request->session.hz &&
        !(request->session.kinds & ~(EVENT_BIT(EVENT_AWAIT) | EVENT_KINDS_OF_RUNTIME)))
        return FAIL(-EINVAL, "pending awaits are looked for as often as a tenth of a core allows: drop --hz");
    if (request->session.capture_path &&
        output_file_is_same(recorder_file_path(request->session.capture_path), request->presentation.path))
        return FAIL(-EINVAL, "--record and -o name the same file: give each its own");
    request->session.has_default_rate = !request->session.hz;
    if (!request->session.hz)
        request->session.hz = DEFAULT_HZ;
    if (request->presentation.view.lines == VIEW_LINES_IN_NAMES)
        request->session.pdbs = &request->pdbs;
    return check_labels(request);
}

static int parse_request(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},
        TARGETS_OPTIONS,
        {"all", no_argument, NULL, OPTION_ALL},
        {"seconds", required_argument, NULL, OPTION_SECONDS},
        {"hz", required_argument, NULL, OPTION_HZ},
        {"event", required_argument, NULL, OPTION_EVENT},
        {"method", required_argument, NULL, OPTION_METHOD},
        {"max-slowdown", required_argument, NULL, OPTION_MAX_SLOWDOWN},
        {"pdb-dir", required_argument, NULL, OPTION_PDB_DIR},
        {"record", required_argument, NULL, OPTION_RECORD},
        {"perf-map", required_argument, NULL, OPTION_PERF_MAP},
        {"jitdump", no_argument, NULL, OPTION_JITDUMP},
        {"symbol-server", optional_argument, NULL, OPTION_SYMBOL_SERVER},
        PRESENTATION_OPTIONS,
        PRESENTATION_SAMPLE_OPTIONS,
        PRESENTATION_LINES_OPTION,
        {0},
    };
    for (int option; (option = arguments_next(argc, argv, "-ho:p:", options)) != -1;)
        if (take_option(request, option, optarg) < 0)
            return -EINVAL;
    request->command = optind < argc ? argv + optind : NULL;
    return request->wants_help ? 0 : settle_request(request);
}

static void sample(struct session *session, uint64_t duration)
{
    uint64_t next_progress = 0;
    while (session_step(session, session->started_at + duration)) {
        const uint64_t elapsed = clock_now() - session->started_at;
        if (elapsed < next_progress || session->options.launch) /* the terminal is the command's */
            continue;
        next_progress = elapsed + PROGRESS_INTERVAL;
        message_progress("%.1f of %g s, %" PRIu64 " samples; Ctrl-C ends early", clock_in_seconds(elapsed),
                         clock_in_seconds(duration), aggregator_total(&session->intake.aggregator).taken);
    }
    session_stop(session);
    message_end_progress();
}

/* Whether there is no profile at all, as every kind needs a runtime's events and none has sent any. */
static bool lacks_events(const struct session *session)
{
    ARRAY_FOREACH(process, &session->sources.run.processes)
        if (runtime_events_have_answered(&(*process)->events))
            return false;
    const struct source_needs needs = sources_needs(session->options.kinds);
    return needs.runtime_events && !needs.timers && aggregator_total(&session->intake.aggregator).taken == 0;
}

static void tell_of_download(const char *file_name)
{
    message_progress("fetching symbols for %s; Ctrl-C skips them", file_name);
}

static void fetch_symbols(const struct request *request, struct session *session)
{
    AUTO_TEXT struct text troubles = {0};
    remote_symbols_fetch(&session->roster.modules, request->symbol_server_url, session->signal_fd, session->recorder,
                         tell_of_download, &troubles);
    message_end_progress();
    report_lines("", &troubles);
}

/* On a terminal the report comes last, where it stays in view. */
static int show(const struct request *request, const struct session *session, const struct bundle *bundle)
{
    const struct presentation *presentation = &request->presentation;
    const int saved = request->has_keepsake ? keepsake_write(&request->keepsake, bundle) : 0;
    if (presentation->is_for_terminal) {
        summary_print(session, bundle);
        (void)fputc('\n', stderr);
    }
    const int result = presentation_write_bundle(presentation, bundle);
    if (result == 0 && !presentation->is_for_terminal)
        summary_print(session, bundle);
    if (request->has_keepsake && saved == 0)
        keepsake_tell(&request->keepsake);
    return result < 0 ? result : saved;
}

static int write_profile(const struct request *request, struct session *session)
{
    fetch_symbols(request, session);
    AUTO(bundle_done) struct bundle bundle = {0};
    AUTO_TEXT struct text why = {0};
    const uint64_t offset = session->intake.aggregator.options.wall_offset;
    const uint64_t start = session->started_at + offset;
    const uint64_t end = session->stopped_at + offset;
    int result = session_collect(session, start, end, &bundle) < 0 ? FAIL(-ENOMEM, "out of memory") : 0;
    EVENT_FOREACH(kind, bundle.kinds)
        (void)profile_add_quality_comment(&bundle.profiles[kind]);
    const int recorded = recorder_finish(session->recorder, start, end, &why);
    if (recorded < 0)
        message_at(LOG_ERR, "%s", text_string(&why));
    (void)presentation_check_bundle_labels(&request->presentation, &bundle);
    if (result == 0)
        result = show(request, session, &bundle);
    ARRAY_FOREACH(subject, &session->roster.subjects)
        if (subject_may_be_hung(*subject))
            result = FAIL(-ETIMEDOUT, "ERROR: pid %d has stopped answering dnprof's commands, and may be hung",
                          (*subject)->process.pid);
    return result < 0 ? result : recorded;
}

static int run(const struct request *request)
{
    AUTO(session_done) struct session session;
    AUTO_TEXT struct text why = {0};
    int result = session_init(&session, &request->session, &why);
    for (size_t i = 0; i < request->targets.pids.count && result == 0; i++)
        result = session_add(&session, request->targets.pids.items[i], &why);
    if (result == 0)
        result = session_start(&session, &why);
    if (result < 0)
        return FAIL(result, "%s", why.length > 0 ? text_string(&why) : strerror(-result));
    if (request->targets.rules.rules.count > 0 && session.roster.subjects.count == 0)
        targets_explain_absence(&request->targets, &why);
    if (why.length > 0)
        warning("%s; waiting for one to start", why.bytes);
    sample(&session, request->duration);

    const struct roster *roster = &session.roster;
    const bool has_found_none = roster->subjects.count + roster->forgotten_count == 0 && !request->command;
    if (has_found_none && roster->has_missed_processes)
        return FAIL(-EMFILE, "no process could be profiled: " OUT_OF_DESCRIPTORS);
    if (has_found_none)
        return FAIL(-ESRCH, "no %s%s ran during the profile%s",
                    request->wants_all ? ".NET process" : "process of that ",
                    request->wants_all ? "" : process_label_name(request->targets.rules.rules.items[0].label),
                    request->wants_all ? "" : ": `dnprof ps` lists those that run");
    if (sources_lack_awaits(&session.sources) && aggregator_total(&session.intake.aggregator).taken == 0) {
        summary_report_subjects(&session);
        return FAIL(-ENOTSUP, "no pending awaits could be read");
    }
    if (request->session.kinds == EVENT_BIT(EVENT_CALLS) && !calls_source_has_counted(&session.sources.run)) {
        summary_report_subjects(&session);
        return FAIL(-ENOENT, "no calls could be counted");
    }
    if (lacks_events(&session)) {
        summary_report_subjects(&session);
        return FAIL(-ENODATA, "no runtime sent its %s",
                    sources_noun((enum event_kind)__builtin_ctz(request->session.kinds)));
    }
    return write_profile(request, &session);
}

static int run_command(struct request *request)
{
    AUTO(launch_done) struct launch launch;
    const char *capture = request->session.capture_path;
    const bool uses_output = output_file_is_standard(request->presentation.path) ||
                             (capture && output_file_is_standard(recorder_file_path(capture)));
    AUTO_TEXT struct text why = {0};
    if (launch_prepare(&launch, request->command, uses_output, &why) < 0)
        return FAIL(STATUS_FAILURE, "%s", text_string(&why));
    request->session.launch = &launch;
    AUTO(build_servers_done) struct build_servers servers = {0};
    build_servers_find(&servers);
    const int result = run(request);
    request->session.launch = NULL;
    build_servers_describe_work(&servers, &why);
    report_lines("", &why);
    const int status = launch_wait(&launch);
    return result < 0 && status == 0 ? STATUS_FAILURE : status;
}

/* What no output can show is not worth its cost. */
static void keep_for(const struct presentation *presentation, struct session_options *options)
{
    options->keeps_tids |= presentation_uses_label(presentation, LABEL_TID);
    options->keeps_times |= presentation->view.keeps_times;
    options->keeps_traces |=
        presentation_uses_label(presentation, LABEL_TRACE) || presentation_uses_label(presentation, LABEL_SPAN);
    options->keeps_circumstances |=
        options->capture_path || options->pdbs || presentation_uses_circumstances(presentation);
    options->follows_awaits |= (options->kinds & ~EVENT_KINDS_OF_RUNTIME || options->calls.is_for_exceptions) &&
                               (options->capture_path || presentation_uses_awaits(presentation));
}

int command_profile(int argc, char **argv)
{
    AUTO(request_done) struct request request = {.session.kinds = EVENT_BIT(EVENT_CPU)};
    if (parse_request(argc, argv, &request) < 0)
        return STATUS_USAGE;
    if (request.wants_help)
        return arguments_print_help(help);
    const int status = presentation_prepare(&request.presentation);
    if (status != STATUS_OK)
        return status;
    keep_for(&request.presentation, &request.session);
    request.presentation.is_brief = request.presentation.is_for_terminal;
    request.has_keepsake = request.presentation.is_for_terminal && keepsake_prepare(&request.keepsake);
    if (request.has_keepsake) {
        request.presentation.source = request.keepsake.presentation.path;
        keep_for(&request.keepsake.presentation, &request.session);
    }
    if (request.command)
        return run_command(&request);
    return run(&request) < 0 ? STATUS_FAILURE : STATUS_OK;
}
