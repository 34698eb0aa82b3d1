#include "userspace/session/subject.h"

#include "base/clock.h"
#include "userspace/support/message.h"

/* Completes a subject whose process has been opened, or frees it. */
static int complete(struct subject *subject, int result, const struct attach_options *options,
                    struct module_cache *modules, struct subject **ret_subject)
{
    if (result == 0)
        result = process_model_new(&subject->process.target, modules, &subject->model);
    if (result < 0) {
        live_process_close(&subject->process);
        free(subject);
        return result;
    }
    subject->diagnostics = DIAGNOSTICS_OF(&subject->process);
    attachment_init(&subject->attachment, options, &subject->diagnostics, subject->model);
    subject->attachment.files.recording = &subject->recording;
    allocations_init(&subject->allocations, &subject->diagnostics);
    subject->threads_fd = -1;
    process_labels_read(&subject->labels, &subject->process);
    *ret_subject = subject;
    return 0;
}

int subject_new(pid_t pid, const struct attach_options *options, struct module_cache *modules,
                struct subject **ret_subject, pid_t *ret_owner)
{
    struct subject *subject = calloc(1, sizeof(*subject));
    if (!subject)
        return -ENOMEM;
    subject->opened_at = clock_now();
    const int result = live_process_open(&subject->process, pid);
    *ret_owner = subject->process.pid;
    return complete(subject, result, options, modules, ret_subject);
}

int subject_recall(const struct lineage_entry *entry, const struct sample_record *sample,
                   const struct attach_options *options, struct module_cache *modules, struct subject **ret_subject)
{
    struct subject *subject = calloc(1, sizeof(*subject));
    if (!subject)
        return -ENOMEM;
    subject->opened_at = sample->time;
    subject->recalled = entry;
    subject->is_provisional = !sample->has_user_stack;
    live_process_recall(&subject->process, entry->pid, sample->has_user_stack ? sample->first_sp : 0);
    const int result = complete(subject, 0, options, modules, ret_subject);
    if (result == 0 && (*ret_subject)->labels.values[LABEL_SERVICE].length == 0)
        text_add(&(*ret_subject)->labels.values[LABEL_SERVICE], entry->name);
    return result;
}

int subject_inspect(pid_t pid, struct module_cache *modules, struct subject **ret_subject, pid_t *ret_owner)
{
    const int result = subject_new(pid, &(struct attach_options){0}, modules, ret_subject, ret_owner);
    if (result == 0)
        subject_read_mappings(*ret_subject);
    return result;
}

int subject_explain_failure(int error, pid_t pid, pid_t owner)
{
    switch (error) {
    case -ESRCH:
        return FAIL(error, "there is no process with pid %d: find the right one with `dnprof ps`", pid);
    case -ENOTDIR:
        return FAIL(error, "%d is a thread of process %d: use --pid %d, with --by thread to tell its threads apart",
                    pid, owner, owner);
    case -ENXIO:
        return FAIL(error, "pid %d is a kernel thread or has exited: give the pid of a running program", pid);
    case -EACCES:
    case -EPERM:
        return FAIL(error, "not allowed to read process %d: run as root, or with CAP_SYS_PTRACE and CAP_DAC_OVERRIDE",
                    pid);
    case -EMFILE:
        return FAIL(error, "cannot open process %d: " OUT_OF_DESCRIPTORS, pid);
    default:
        return FAIL(error, "cannot open process %d: %s", pid, strerror(-error));
    }
}

void subject_free(struct subject *subject)
{
    if (!subject)
        return;
    attachment_done(&subject->attachment);
    allocations_done(&subject->allocations);
    diagnostics_done(&subject->diagnostics);
    close_fd(&subject->threads_fd);
    process_model_free(subject->model);
    live_process_close(&subject->process);
    process_labels_done(&subject->labels);
    free(subject);
}

void subject_add_mapping(struct subject *subject, const struct mapping *mapping)
{
    recorder_begin_step(subject->recording.recorder);
    (void)process_model_add_mapping(subject->model, mapping);
    recorder_mapping(&subject->recording, mapping);
}

static void add_mapping(void *subject, const struct mapping *mapping)
{
    subject_add_mapping(subject, mapping);
}

static void note_runtime(struct subject *subject)
{
    if (subject->model->runtime_module && subject->labels.values[LABEL_RUNTIME].length == 0)
        process_labels_set_runtime(&subject->labels, subject->model->runtime.file.version);
}

void subject_read_mappings(struct subject *subject)
{
    (void)live_process_list_mappings(&subject->process, add_mapping, subject);
    note_runtime(subject);
}

static void add_range(void *space, const struct mapping *mapping)
{
    (void)address_space_add(space, &(struct region){.start = mapping->start, .end = mapping->end});
}

size_t subject_look_for_unmapped(struct subject *subject)
{
    AUTO(address_space_done) struct address_space current = {0};
    subject->files_at_last_look = subject->model->modules.count;
    /* The list of a process that is exiting is empty, and its last samples still need its files. */
    if (live_process_list_mappings(&subject->process, add_range, &current) < 0 || current.regions.count == 0)
        return 0;
    return process_model_note_unmapped(subject->model, &current, clock_now());
}

int subject_prepare(struct subject *subject)
{
    const struct lineage_entry *recalled = TAKE(subject->recalled);
    for (size_t i = 0; recalled && i < recalled->mappings.count; i++)
        subject_add_mapping(subject, &recalled->mappings.items[i]);
    if (!recalled)
        subject_read_mappings(subject);
    if (subject->model->lacks_descriptors)
        return -EMFILE;
    subject->files_at_last_look = subject->model->modules.count;
    subject_record_labels(subject);
    process_model_prepare(subject->model);
    recorder_prepare(&subject->recording);
    subject_advance(subject);
    return 0;
}

void subject_read_names(struct subject *subject, uint64_t time)
{
    if (subject->names_read_at >= time)
        return;
    subject->names_read_at = clock_now();
    name_files_read(&subject->attachment.files);
}

void subject_advance(struct subject *subject)
{
    struct process_model *model = subject->model;
    attachment_advance(&subject->attachment);
    if (listed_names_trim(&model->listed))
        recorder_names(&subject->recording, CAPTURE_NAMES_TRIMMED, 0, 0, 0, cursor_failed());
    note_runtime(subject);
}

bool subject_may_be_hung(const struct subject *subject)
{
    return subject->attachment.has_stopped_answering || subject->allocations.stream.has_stopped_answering;
}

const char *subject_service(const struct subject *subject)
{
    const struct text *entry_assembly = &subject->attachment.info.entry_assembly;
    const bool is_better = entry_assembly->length > 0 && !subject->labels.has_chosen_service;
    return text_string(is_better ? entry_assembly : &subject->labels.values[LABEL_SERVICE]);
}

void subject_labels(const struct subject *subject, const char *labels[LABEL_COUNT])
{
    for (enum label label = 0; label < LABEL_COUNT; label++)
        if (label != LABEL_THREAD)
            labels[label] = label == LABEL_SERVICE ? subject_service(subject) : subject->labels.values[label].bytes;
}

void subject_record_labels(const struct subject *subject)
{
    const char *labels[LABEL_COUNT] = {0};
    subject_labels(subject, labels);
    recorder_labels(&subject->recording, labels);
}

bool subject_foresee_names(struct subject *subject, struct text *out)
{
    const bool is_known = subject->model->runtime.is_known_version;
    text_add(out, is_known ? "memory, assemblies, " : "assemblies, ");
    return attachment_foresee(&subject->attachment, out) || is_known;
}

void subject_report(const struct subject *subject)
{
    const struct process_model *model = subject->model;
    const struct clr_version version = model->runtime.file.version;
    const pid_t pid = subject->process.pid;
    AUTO_TEXT struct text map = {0};
    attachment_describe(&subject->attachment, &map);

    if (model->runtime_module)
        message("pid %d (%s, .NET %u.%u.%u): %s", pid, subject_service(subject), version.major, version.minor,
                version.patch, text_string(&map));
    else if (model->lacks_descriptors)
        message("pid %d (%s) has files that could not be opened: " OUT_OF_DESCRIPTORS, pid, subject_service(subject));
    else if (listed_names_count(&model->listed) > 0)
        message(
            "pid %d (%s) has no .NET runtime: generated code is named from its perf map, and unwound without tables",
            pid, subject_service(subject));
    else
        message("pid %d (%s) is not a .NET process: only native frames are named", pid, subject_service(subject));

    if (model->runtime_module && !model->runtime.is_known_version)
        message("pid %d: this version of .NET is unknown to dnprof: JIT code is named from the perf map alone", pid);
    name_files_report(&subject->attachment.files);
    if (subject->allocations.receiver.take)
        allocations_report(&subject->allocations);
}
