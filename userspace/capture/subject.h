/* A process that is being profiled, from when it is attached to until it exits or runs another program. */
#pragma once

#include "bpf/records.h"
#include "userspace/capture/attachment.h"
#include "userspace/profile/profile.h"

struct subject {
    struct live_process process;
    struct process_view *view;
    struct attachment attachment;
    struct text program_name;
    uint32_t index; /* among the subjects of its session */
    uint64_t opened_at;
    uint64_t sample_count;
    bool has_exited, has_run_exec;
};

/* As live_process_open(). `ret_owner` is the process of a thread id. */
int subject_new(pid_t pid, const struct attach_options *options, struct module_cache *modules,
                struct subject **ret_subject, pid_t *ret_owner);
void subject_free(struct subject *subject);

void subject_read_mappings(struct subject *subject);
/* The user part of a sample's stack. */
void subject_walk(struct subject *subject, const struct sample_record *sample, struct walk *walk);
/* OTEL_SERVICE_NAME, else the entry assembly, else the program. */
const char *subject_service(const struct subject *subject);
/* Tells the user what it is, where its names came from, and what is missing. */
void subject_report(const struct subject *subject);
