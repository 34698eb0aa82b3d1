/* A process that is being profiled, from when it is attached to until it exits or runs another program. */
#pragma once

#include "userspace/attach/attachment.h"
#include "userspace/process/process_labels.h"
#include "userspace/session/lineage.h"
#include "userspace/sources/allocations.h"

#define OUT_OF_DESCRIPTORS "dnprof is out of file descriptors; raise its limit (ulimit -n, or LimitNOFILE= in a unit)"

enum subject_state {
    SUBJECT_SAMPLED,
    SUBJECT_EXITED,
    SUBJECT_REPLACED, /* by exec */
    SUBJECT_RELEASED,
};

struct subject {
    struct live_process process;
    struct diagnostics diagnostics;
    struct process_model *model;
    struct attachment attachment;
    struct allocations allocations;
    struct process_labels labels;
    struct recording recording;
    const struct lineage_entry *recalled; /* its first mappings, until it has been prepared; or NULL */
    uint32_t index;                       /* among the subjects of its session */
    uint64_t opened_at, ended_at, names_read_at;
    uint64_t sample_count;
    size_t files_at_last_look; /* for what it has unmapped */
    int threads_fd;            /* the sampler's way to its waiting threads, or -1 */
    enum subject_state state;
    bool is_provisional; /* recalled from a sample inside exec, which does not tell which program is to be opened */
    bool awaits_hijack;  /* the sampler does not know yet where the runtime keeps replaced return addresses */
    bool is_reported, has_lacked_descriptors, has_lost_names; /* the user has been told */
};

/* As live_process_open(). `ret_owner` is the process of a thread id. */
int subject_new(pid_t pid, const struct attach_options *options, struct module_cache *modules,
                struct subject **ret_subject, pid_t *ret_owner);
/* A process as it was at a sample. If it has gone or has exec'd since, only its files are known, and `process.pid_fd`
 * is -1. Prepare it before `entry` changes. */
int subject_recall(const struct lineage_entry *entry, const struct sample_record *sample,
                   const struct attach_options *options, struct module_cache *modules, struct subject **ret_subject);
/* As subject_new(), for a process that is only looked at, not sampled: its mappings are read at once. */
int subject_inspect(pid_t pid, struct module_cache *modules, struct subject **ret_subject, pid_t *ret_owner);
/* Tells the user why either has failed, and gives `error`. */
int subject_explain_failure(int error, pid_t pid, pid_t owner);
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
const char *subject_service(const struct subject *subject);
/* Whether it has stopped answering since a command of dnprof's. */
bool subject_may_be_hung(const struct subject *subject);
/* Fills in all but the thread. */
void subject_labels(const struct subject *subject, const char *labels[LABEL_COUNT]);
void subject_record_labels(const struct subject *subject);
/* Appends where its names would come from, and gives whether all JIT code would have them. It sends nothing. */
bool subject_foresee_names(struct subject *subject, struct text *out);
/* Tells the user what it is, where its names come from, and what is missing. */
void subject_report(const struct subject *subject);
