/* A subject is a process that is being profiled, from when it is attached to until it exits or runs another program. */
#pragma once

#include "userspace/attach/attachment.h"
#include "userspace/process/process_labels.h"
#include "userspace/process/thread_names.h"
#include "userspace/session/circumstances.h"
#include "userspace/session/lineage.h"
#include "userspace/sources/sources.h"

enum subject_state {
    SUBJECT_SAMPLED,
    SUBJECT_EXITED,
    SUBJECT_REPLACED, /* by exec */
    SUBJECT_RELEASED, /* by dnprof */
};

struct subject {
    struct live_process process;
    struct diagnostics diagnostics;
    struct process_model *model;
    struct attachment attachment;
    struct source_process sampled;
    struct process_labels labels;
    struct thread_names thread_names;
    struct circumstances circumstances;
    const struct module *labelled_runtime; /* whose version is in the labels */
    struct recording recording;
    const struct lineage_entry *recalled; /* its first mappings, until it has been prepared; or NULL */
    uint32_t index;                       /* in its roster */
    uint64_t opened_at, ended_at, names_read_at;
    uint64_t age_for_version; /* at which that is next looked for */
    uint64_t sample_count;
    size_t files_at_last_look; /* for what it has unmapped */
    uint64_t last_look_at;
    uint64_t last_file_at; /* when it last mapped a new one */
    enum subject_state state;
    bool is_provisional; /* recalled from a sample inside exec, which does not tell which program is to be opened */
    bool awaits_hijack;  /* the sampler does not know yet where the runtime keeps replaced return addresses */
    bool has_last_note;  /* a profile has been told how long it was watched, after its end */
    unsigned reported;   /* what the user has been told of it, for report.h */
};

/* As live_process_open(). `why` may be NULL. */
int subject_new(pid_t pid, const struct attach_options *options, struct module_cache *modules,
                struct subject **ret_subject, struct text *why);
/* The same for a process that is only looked at, not sampled: its mappings are read at once. */
int subject_inspect(pid_t pid, struct module_cache *modules, struct subject **ret_subject, struct text *why);
/* A process as it was at a sample. If it has gone or has exec'd since, only its files are known, and `process.pid_fd`
 * is -1. Prepare it before `entry` changes. */
int subject_recall(const struct lineage_entry *entry, const struct sample_record *record,
                   const struct attach_options *options, struct module_cache *modules, struct subject **ret_subject);
void subject_free(struct subject *subject);
DEFINE_AUTO(struct subject *, subject_free)

/* For when sampling is about to start. -EMFILE if its files cannot all be opened; nothing has been sent to it then. */
int subject_prepare(struct subject *subject);
void subject_add_mapping(struct subject *subject, const struct mapping *mapping);
void subject_read_mappings(struct subject *subject);
/* As process_model_note_unmapped(), with the mappings that it has now. */
size_t subject_look_for_unmapped(struct subject *subject);
/* Reads what its perf map and jitdump have gained, unless that has been done since `time`. */
void subject_read_names(struct subject *subject, uint64_t time);
void subject_advance(struct subject *subject);
/* For each step, where the output can show them. Its version counts among them. */
void subject_note_circumstances(struct subject *subject);

/* The whole name of the sample's thread, where that is known. It is valid until the next call. */
const char *subject_name_thread(struct subject *subject, const struct sample *sample);
/* Whether a sample shows work that the process does only because dnprof has asked for it. */
bool subject_works_for_dnprof(const struct subject *subject, const struct sample *sample);
/* Whether it has stopped answering since a command of dnprof's. */
bool subject_may_be_hung(const struct subject *subject);
/* Gives their number. They are valid until the subject is advanced. */
size_t subject_list_labels(const struct subject *subject, struct label labels[AGGREGATOR_MAX_PROCESS_LABELS]);
/* The empty string if it has no such label. */
const char *subject_label(const struct subject *subject, const char *name);
void subject_record_labels(const struct subject *subject);
/* For a .NET process: appends where its names would come from, and gives whether all JIT code would have them. It sends
 * nothing. */
bool subject_foresee_names(struct subject *subject, struct text *out);
