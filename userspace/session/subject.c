#include "userspace/session/subject.h"

#include "base/clock.h"
#include "symbolizer/clr/work.h"
#include "userspace/process/entry_version.h"

#define FIRST_PAUSE_FOR_VERSION MILLISECONDS(100)
#define TIME_FOR_VERSION SECONDS(20)
#define TIME_FOR_KUBELET SECONDS(3) /* to note the name of a container that has just started */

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
    subject->sampled =
        (struct source_process){.owner = subject, .diagnostics = &subject->diagnostics, .model = subject->model};
    subject->thread_names = (struct thread_names){.process = &subject->process, .model = subject->model};
    process_labels_read(&subject->labels, &subject->process);
    *ret_subject = subject;
    return 0;
}

int subject_new(pid_t pid, const struct attach_options *options, struct module_cache *modules,
                struct subject **ret_subject, struct text *why)
{
    struct subject *subject = calloc(1, sizeof(*subject));
    if (!subject)
        return why ? EXPLAIN(why, -ENOMEM, "out of memory") : -ENOMEM;
    subject->opened_at = clock_now();
    const int result = live_process_open(&subject->process, pid);
    if (result < 0 && why)
        (void)live_process_explain(&subject->process, result, why);
    return complete(subject, result, options, modules, ret_subject);
}

int subject_inspect(pid_t pid, struct module_cache *modules, struct subject **ret_subject, struct text *why)
{
    const int result = subject_new(pid, &(struct attach_options){0}, modules, ret_subject, why);
    if (result < 0)
        return result;
    subject_read_mappings(*ret_subject);
    process_model_check_runtime((*ret_subject)->model);
    return 0;
}

int subject_recall(const struct lineage_entry *entry, const struct sample_record *record,
                   const struct attach_options *options, struct module_cache *modules, struct subject **ret_subject)
{
    struct subject *subject = calloc(1, sizeof(*subject));
    if (!subject)
        return -ENOMEM;
    subject->opened_at = record->time;
    subject->recalled = entry;
    subject->is_provisional = !record->has_user_stack;
    const int opened =
        live_process_recall(&subject->process, entry->pid, record->has_user_stack ? record->first_sp : 0);
    const int result = complete(subject, opened, options, modules, ret_subject);
    struct text *service = result == 0 ? &(*ret_subject)->labels.values[PROCESS_LABEL_SERVICE] : NULL;
    if (service && service->length == 0)
        text_add(service, entry->name);
    return result;
}

void subject_free(struct subject *subject)
{
    if (!subject)
        return;
    circumstances_done(&subject->circumstances);
    attachment_done(&subject->attachment);
    sources_remove(&subject->sampled);
    diagnostics_done(&subject->diagnostics);
    process_model_free(subject->model);
    live_process_close(&subject->process);
    thread_names_done(&subject->thread_names);
    process_labels_done(&subject->labels);
    free(subject);
}

void subject_add_mapping(struct subject *subject, const struct mapping *mapping)
{
    const size_t file_count = subject->model->modules.count;
    recorder_begin_step(subject->recording.recorder);
    (void)process_model_add_mapping(subject->model, mapping);
    if (subject->model->modules.count > file_count)
        subject->last_file_at = clock_now();
    recorder_mapping(&subject->recording, mapping);
}

static void add_mapping(void *subject, const struct mapping *mapping)
{
    subject_add_mapping(subject, mapping);
}

static void note_runtime(struct subject *subject)
{
    const struct module *runtime = process_model_runtime(subject->model);
    if (runtime && runtime != subject->labelled_runtime)
        process_labels_set_runtime(&subject->labels, module_runtime_version(runtime));
    subject->labelled_runtime = runtime;
    const bool is_aot = runtime && runtime->runtime_kind == RUNTIME_NATIVE_AOT;
    subject->diagnostics.aot_major = is_aot ? MAX(module_runtime_version(runtime).major, 1) : 0;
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
    subject->last_look_at = clock_now();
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
    /* At the first sample, this would take long enough for deep stacks to fill the ring. */
    struct native_image *runtime =
        subject->model->runtime_module ? module_native(subject->model->runtime_module) : NULL;
    if (runtime)
        work_find_functions(runtime);
    /* Read when it is first watched, this would delay the processes behind it, in time that counts as sampled. */
    if (process_model_runtime(subject->model))
        (void)module_hijack_code(process_model_runtime(subject->model));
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

/* The entry assembly is loaded some time after the runtime, and the runtime may tell its name still later. */
static void look_for_version(struct subject *subject)
{
    const uint64_t age = clock_now() - subject->opened_at;
    if (age < subject->age_for_version || !subject->model->runtime_module ||
        subject->labels.values[PROCESS_LABEL_VERSION].length > 0)
        return;
    AUTO_TEXT struct text name = {0};
    AUTO_TEXT struct text version = {0};
    text_add(&name, text_string(&subject->attachment.info.entry_assembly));
    if (name.length == 0)
        live_process_add_program_name(&subject->process, &name);
    const bool is_found =
        entry_version_add(&subject->process, subject->model->runtime_module, text_string(&name), &version);
    process_labels_set(&subject->labels, PROCESS_LABEL_VERSION, text_string(&version));
    subject->age_for_version = is_found || age > TIME_FOR_VERSION ? UINT64_MAX : 2 * age + FIRST_PAUSE_FOR_VERSION;
}

void subject_note_circumstances(struct subject *subject)
{
    circumstances_advance(&subject->circumstances, &subject->process, subject->model);
    look_for_version(subject);
}

void subject_advance(struct subject *subject)
{
    struct process_model *model = subject->model;
    attachment_advance(&subject->attachment);
    if (listed_names_trim(&model->listed))
        recorder_names(&subject->recording, CAPTURE_NAMES_TRIMMED, 0, 0, 0, cursor_failed());
    note_runtime(subject);
    if (clock_now() - subject->opened_at < TIME_FOR_KUBELET)
        process_labels_find_names(&subject->labels);
}

const char *subject_name_thread(struct subject *subject, const struct sample *sample)
{
    struct thread_names *names = &subject->thread_names;
    uint64_t runtime_thread = 0;
    if (sample->form == SAMPLE_COPIED)
        runtime_thread = sample->record->runtime_thread;
    else if (sample->form == SAMPLE_WALKED)
        runtime_thread = thread_names_find_thread(names, sample->tid, sample->inner_tid, sample->thread_name);
    return thread_names_complete(names, sample->tid, runtime_thread, sample->time, sample->thread_name);
}

bool subject_works_for_dnprof(const struct subject *subject, const struct sample *sample)
{
    return sample->form == SAMPLE_COPIED && sample->record->state == THREAD_RUNNING &&
           (attachment_has_caused(&subject->attachment, sample->tid, sample->time) ||
            (subject->sampled.run && runtime_events_are_sent_by(&subject->sampled.events, sample->thread_name)));
}

bool subject_may_be_hung(const struct subject *subject)
{
    return subject->attachment.unanswered_request || subject->sampled.events.stream.has_stopped_answering;
}

size_t subject_list_labels(const struct subject *subject, struct label labels[AGGREGATOR_MAX_PROCESS_LABELS])
{
    const struct text *entry_assembly = &subject->attachment.info.entry_assembly;
    process_labels_list(&subject->labels, labels);
    if (entry_assembly->length > 0 && !subject->labels.has_chosen_service)
        labels[PROCESS_LABEL_SERVICE].value = text_string(entry_assembly); /* surer than the program's name */
    return PROCESS_LABEL_COUNT;
}

const char *subject_label(const struct subject *subject, const char *name)
{
    struct label labels[AGGREGATOR_MAX_PROCESS_LABELS];
    const char *value = label_find(labels, subject_list_labels(subject, labels), name);
    return value ? value : "";
}

void subject_record_labels(const struct subject *subject)
{
    struct label labels[AGGREGATOR_MAX_PROCESS_LABELS];
    recorder_labels(&subject->recording, labels, subject_list_labels(subject, labels));
}

bool subject_foresee_names(struct subject *subject, struct text *out)
{
    if (!subject->model->runtime_module) {
        text_add(out, "its own tables (Native AOT)");
        return true;
    }
    const bool is_trusted = clr_runtime_is_trusted(&subject->model->runtime);
    text_add(out, is_trusted ? "memory, assemblies, " : "assemblies, ");
    return attachment_foresee(&subject->attachment, out) || is_trusted;
}
