/* dnprof doctor: tries each thing that profiling needs, and says how to mend what fails. It sends a target nothing. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "symbolizer/image_survey.h"
#include "symbolizer/unwind/decoder.h"
#include "userspace/cmd/commands.h"
#include "userspace/cmd/targets.h"
#include "userspace/kernel/sampler.h"
#include "userspace/process/diagnostics.h"
#include "userspace/session/report.h"
#include "userspace/support/message.h"
#include "userspace/support/privileges.h"

#define FIRST_WITH_INLINE_TREES 7

static const char help[] =
    "Usage: dnprof doctor [--pid PID | --service NAME | --container ID | --pod UID]\n"
    "\n"
    "Checks each thing that profiling needs, and gives the fix for each that fails. The exit status\n"
    "is 1 if one does; a warning limits a feature, and does not count. Given a process, it checks\n"
    "that too.\n"
    "\n" TARGETS_HELP "  -h, --help            show this text\n";

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING,
    VERDICT_FAILED,
    VERDICT_NOT_TRIED,
};

/* Messages are diverted to `finding`, so each check says exactly what the real command would. */
struct doctor {
    struct text finding;
    bool has_failure;
};

static bool conclude(struct doctor *doctor, const char *what, enum verdict verdict)
{
    static const char *const words[] = {"ok", "warning", "FAILED", "not tried"};
    printf("%-10s%s%s%s\n", words[verdict], what, doctor->finding.length > 0 ? ": " : "",
           text_string(&doctor->finding));
    text_clear(&doctor->finding);
    doctor->has_failure |= verdict == VERDICT_FAILED;
    return verdict == VERDICT_OK;
}

static bool check(struct doctor *doctor, const char *what, int result)
{
    return conclude(doctor, what, result < 0 ? VERDICT_FAILED : VERDICT_OK);
}

static enum verdict check_kernel(void)
{
    struct utsname system;
    (void)uname(&system);
    char *rest;
    const unsigned long major = strtoul(system.release, &rest, 10);
    const unsigned long version = major * 1000 + strtoul(rest + (*rest == '.'), NULL, 10);
    message("Linux %s", system.release);
    if (version < 5015)
        message("dnprof needs 5.15 or later, or a kernel with its BPF features: upgrade it if the BPF program fails");
    else if (version < 6001)
        message("--event wall needs 6.1 or later");
    return version < 6001 ? VERDICT_WARNING : VERDICT_OK;
}

static int try_sampler(struct text *why)
{
    struct sampler *sampler = NULL;
    const struct sampler_options options = {.hz = 99, .has_timers = true, .follows_forks = true};
    report_bpf_log_if_wanted();
    const int result = sampler_new(&options, &sampler, why);
    sampler_free(sampler);
    return result;
}

static enum verdict check_note_folder(void)
{
    const char *folder = access(ATTACH_NOTE_FOLDER, F_OK) == 0 ? ATTACH_NOTE_FOLDER : "/run";
    if (faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) == 0)
        return VERDICT_OK;
    return FAIL(VERDICT_WARNING, "%s, so no perf map is switched on: run as root, with a writable /run",
                strerror(errno));
}

static void check_machine(struct doctor *doctor)
{
    (void)conclude(doctor, "kernel", check_kernel());
    const bool has_types = check(doctor, "kernel types (BTF)", sampler_check_kernel(&doctor->finding));
    if (check(doctor, "privileges", privileges_check(&doctor->finding)) && has_types)
        (void)check(doctor, "BPF program and CPU timers", try_sampler(&doctor->finding));
    else
        (void)conclude(doctor, "BPF program and CPU timers", VERDICT_NOT_TRIED);
    (void)conclude(doctor, ATTACH_NOTE_FOLDER, check_note_folder());
    AUTO(decoder_free_pointer) struct decoder *decoder = NULL;
    if (decoder_new(&decoder) < 0)
        (void)conclude(doctor, "Capstone",
                       FAIL(VERDICT_WARNING, "install that library, or stacks on musl are truncated"));
}

static enum verdict check_runtime(const struct subject *subject)
{
    const struct process_model *model = subject->model;
    if (!process_model_runtime(model))
        return FAIL(VERDICT_FAILED,
                    "none is loaded, so only native frames are named: `dnprof ps` lists .NET processes");
    message(".NET %s", subject_label(subject, LABEL_RUNTIME));
    if (model->runtime_module && !clr_runtime_is_trusted(&model->runtime))
        return FAIL(VERDICT_WARNING, "%s: upgrade dnprof", report_distrust(&model->runtime));
    if (live_process_is_stopped(&subject->process))
        return FAIL(VERDICT_WARNING, "the process is stopped: continue it with `kill -CONT %d`", subject->process.pid);
    return VERDICT_OK;
}

static enum verdict check_names(struct subject *subject)
{
    AUTO_TEXT struct text sources = {0};
    const bool is_complete = subject_foresee_names(subject, &sources);
    message("from %s", text_string(&sources));
    AUTO_TEXT struct text troubles = {0};
    image_survey_run(subject->model, &troubles);
    if (troubles.length > 0)
        message("%s", troubles.bytes);
    if (!is_complete)
        return FAIL(VERDICT_FAILED, "start it with DOTNET_PerfMapEnabled=3 to name JIT code");
    return troubles.length > 0 ? VERDICT_WARNING : VERDICT_OK;
}

/* It is no fault to go without them. */
static enum verdict check_inlining(const struct subject *subject)
{
    const char *setting = live_process_setting(&subject->process, "RichDebugInfo");
    if (!subject->model->runtime_module)
        message("counted in their callers, as in all code that is compiled ahead of time");
    else if (subject->model->runtime.layout.major < FIRST_WITH_INLINE_TREES)
        message("counted in their callers: showing them needs .NET %d or later", FIRST_WITH_INLINE_TREES);
    else if (setting && strtoul(setting, NULL, 16) != 0)
        message("shown as frames, as it has DOTNET_RichDebugInfo");
    else
        message("counted in their callers: to see them, start it with DOTNET_RichDebugInfo=1, which costs it a few MB");
    return VERDICT_OK;
}

static enum verdict check_socket(struct subject *subject)
{
    if (diagnostics_check(&subject->diagnostics, IPC_COLLECT_TRACING) == 0)
        return VERDICT_OK;
    return FAIL(VERDICT_WARNING, "`heap`, `--event alloc` and `--event exception` cannot work: %s",
                text_string(&subject->diagnostics.trouble));
}

static void check_process(struct doctor *doctor, pid_t pid)
{
    AUTO(module_cache_done) struct module_cache modules = {0};
    AUTO(subject_free_pointer) struct subject *subject = NULL;
    const int result = subject_inspect(pid, &modules, &subject, &doctor->finding);
    if (result == 0)
        message("pid %d, %s", pid, subject_label(subject, LABEL_SERVICE));
    (void)check(doctor, "process", result);
    if (result < 0)
        return;
    (void)conclude(doctor, "runtime", check_runtime(subject));
    if (process_model_runtime(subject->model)) {
        (void)conclude(doctor, "names", check_names(subject));
        (void)conclude(doctor, "diagnostics socket", check_socket(subject));
        (void)conclude(doctor, "inlined methods", check_inlining(subject));
    }
}

int command_doctor(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, TARGETS_OPTIONS, {0}};
    AUTO(targets_done) struct targets targets = {0};
    for (int option; (option = arguments_next(argc, argv, "hp:", options)) != -1;) {
        if (option == 'h')
            return arguments_print_help(help);
        if (!targets_have_option(option) || targets_take_option(&targets, option, optarg) < 0)
            return STATUS_USAGE;
    }
    if (targets_count_ways(&targets) > 1 || targets.pids.count > 1)
        return FAIL(STATUS_USAGE, "say which one process to check: " TARGETS_HINT);
    pid_t pid = 0;
    if (targets_count_ways(&targets) > 0 && targets_find_one(&targets, &pid) < 0)
        return STATUS_FAILURE;
    struct doctor doctor = {0};
    message_divert(&doctor.finding);
    check_machine(&doctor);
    if (pid)
        check_process(&doctor, pid);
    message_divert(NULL);
    text_done(&doctor.finding);
    return doctor.has_failure ? STATUS_FAILURE : STATUS_OK;
}
