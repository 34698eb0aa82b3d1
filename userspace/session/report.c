#include "userspace/session/report.h"

#include <stdio.h>

#include "userspace/support/message.h"

enum topic {
    TOPIC_SUBJECT = 1,
    TOPIC_HAZARD = 2,
    TOPIC_SILENCE = 4,
    TOPIC_DESCRIPTORS = 8,
    TOPIC_FILE_SYSTEM = 16,
    TOPIC_LOST_NAMES = 32,
};

static bool is_news(struct subject *subject, enum topic topic)
{
    const bool is_new = !(subject->reported & topic);
    subject->reported |= topic;
    return is_new;
}

void report_lines(const char *prefix, const struct text *lines)
{
    for (const char *line = text_string(lines); *line; line += *line == '\n') {
        const size_t length = strcspn(line, "\n");
        message("%s%.*s", prefix, (int)length, line);
        line += length;
    }
}

const char *report_distrust(const struct clr_runtime *runtime)
{
    return runtime->is_known_version || runtime->has_known_contracts
               ? "the structures of this runtime are not as it describes them"
               : "this version of .NET is unknown to dnprof";
}

static void report_identity(const struct subject *subject)
{
    const struct process_model *model = subject->model;
    const char *version = subject_label(subject, LABEL_RUNTIME);
    const pid_t pid = subject->process.pid;
    const char *service = subject_label(subject, LABEL_SERVICE);
    AUTO_TEXT struct text map = {0};
    attachment_describe(&subject->attachment, &map);
    if (model->runtime_module)
        message("pid %d (%s, .NET %s): %s", pid, service, version, text_string(&map));
    else if (model->aot_module)
        message("pid %d (%s, .NET %s): compiled by Native AOT, so it needs no perf map", pid, service, version);
    else if (model->lacks_descriptors)
        message("pid %d (%s) has files that could not be opened: " OUT_OF_DESCRIPTORS, pid, service);
    else if (file_access_has_timed_out(subject->process.files))
        message("pid %d (%s) has files that could not be read, so it is not known whether it runs .NET", pid, service);
    else if (listed_names_count(&model->listed) > 0)
        message(
            "pid %d (%s) has no .NET runtime: generated code is named from its perf map, and unwound without tables",
            pid, service);
    else
        message("pid %d (%s) is not a .NET process: only native frames are named", pid, service);
    if (model->runtime_module && !clr_runtime_is_trusted(&model->runtime))
        message("pid %d: %s: JIT code is named from the perf map alone", pid, report_distrust(&model->runtime));
    const struct aot_image *aot = model->aot_module ? model->aot_module->aot : NULL;
    if (aot && aot->has_read_methods && !aot->methods.has_stack_traces && native_image_wants_debug_file(aot->native))
        message("pid %d: %s " AOT_ADVICE_FOR_NAMES, pid, model->aot_module->name);
}

void report_subject(struct subject *subject)
{
    if (!is_news(subject, TOPIC_SUBJECT))
        return;
    report_identity(subject);
    AUTO_TEXT struct text lines = {0};
    char prefix[24];
    (void)snprintf(prefix, sizeof(prefix), "pid %d: ", subject->process.pid);
    name_files_describe_troubles(&subject->attachment.files, &lines);
    sources_describe_process(&subject->sampled, &lines);
    report_lines(prefix, &lines);
}

void report_news(struct subject *subject)
{
    const struct attachment *attachment = &subject->attachment;
    const pid_t pid = subject->process.pid;
    if (attachment->overridden_hazard && is_news(subject, TOPIC_HAZARD))
        warning("pid %d: warning: --perf-map force overrides a hazard: %s", pid, attachment->overridden_hazard);
    if (attachment->unanswered_request && is_news(subject, TOPIC_SILENCE))
        message_at(
            LOG_ERR,
            "ERROR: pid %d has stopped answering since dnprof asked it to %s. Check that it still works: a runtime "
            "that has hung there does not recover, and ends only on kill -9. --perf-map never avoids the request",
            pid, attachment->unanswered_request);
    if (subject->state == SUBJECT_SAMPLED && subject->model->lacks_descriptors && is_news(subject, TOPIC_DESCRIPTORS))
        warning("pid %d: stacks through its newest files are unnamed or truncated for now: " OUT_OF_DESCRIPTORS, pid);
    if (file_access_has_timed_out(subject->process.files) && is_news(subject, TOPIC_FILE_SYSTEM))
        warning("pid %d: a file system that it uses does not answer, so some of its stacks are unnamed or truncated",
                pid);
}

bool report_lost_names(struct subject *subject, const char *source, bool has_budget)
{
    if (!is_news(subject, TOPIC_LOST_NAMES))
        return false;
    warning("pid %d (%s) loses the names of %s: they would take more than %s", subject->process.pid,
            subject_label(subject, LABEL_SERVICE), source, has_budget ? "a quarter of max-memory" : "1 GB");
    return true;
}

void report_over_budget(const struct subject *subject, uint64_t budget, uint64_t cost)
{
    warning("pid %d (%s) is no longer profiled: max-memory (%.0f MB) is reached, and it costs most, with %.0f MB",
            subject->process.pid, subject_label(subject, LABEL_SERVICE), (double)budget / MIB, (double)cost / MIB);
}

void report_skipped(pid_t pid)
{
    warning("pid %d is skipped, and tried again each second: " OUT_OF_DESCRIPTORS, pid);
}

void report_resumed(pid_t pid)
{
    message("pid %d is profiled from now on", pid);
}

void report_blindness(void)
{
    warning("new processes cannot be looked at, which is tried again each second: " OUT_OF_DESCRIPTORS);
}

void report_untraced_command(int error)
{
    warning("cannot trace the command (%s): its last moments may be unnamed", strerror(-error));
}

void report_new_cpu(void)
{
    warning("a CPU has come online since the start, and what runs on it is not sampled: start dnprof again");
}

static void print_log(const char *text)
{
    (void)fputs(text, stderr);
}

void report_bpf_log_if_wanted(void)
{
    sampler_set_log(getenv("DNPROF_DEBUG") ? print_log : NULL);
}
