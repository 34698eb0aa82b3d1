/* The processes of a session: how they join it, are skipped, end, and are forgotten. */
#pragma once

#include "userspace/process/discovery.h"
#include "userspace/process/event_rules.h"
#include "userspace/session/subject.h"

/* These stay free for what is opened only for a moment: to switch a perf map off, or to write a window. */
#define ROSTER_RESERVED_DESCRIPTORS 16

enum skip_reason {
    SKIPPED_FOR_DESCRIPTORS,
    SKIPPED_FOR_MEMORY,
};

struct skipped_process {
    pid_t pid;
    uint64_t start_ticks; /* tells it from a later process with its pid; 0 if unknown */
    enum skip_reason reason;
};

struct roster_options {
    struct attach_options attach;
    const struct label_rules *rules; /* if set, the .NET processes that they choose join, now and later */
    bool follows_command;            /* the processes of a launched command join as their samples come */
    struct pdb_finder *pdbs;
    int epoll_fd;                          /* gets an event for each exit, whose pointer is the subject */
    const struct event_rules *event_rules; /* if set, a process has only CPU time and the kinds that they choose */
};

struct roster {
    struct roster_options options;
    struct sources *sources;   /* set it before any process is prepared */
    struct recorder *recorder; /* likewise; may be NULL */
    struct module_cache modules;
    struct discovery discovery;
    struct lineage lineage;
    ARRAY(struct subject *) subjects;
    struct hash_map subject_by_pid; /* the latest with that pid */
    ARRAY(struct skipped_process) skipped;
    uint32_t recorded_count;     /* a capture numbers its processes itself, and forgets none */
    size_t forgotten_count;      /* of ended processes that are no longer among the subjects */
    uint64_t memory_at_last_sum; /* allowance_total(), when the budget was last looked at */
    uint64_t last_listing;
    bool needs_listing;        /* as events were lost, or a process was put off */
    bool has_missed_processes; /* for lack of descriptors */
    bool is_blind;             /* new processes cannot even be looked at, and the user has been told */
};

/* It must not move afterwards. */
void roster_init(struct roster *roster, const struct roster_options *options);
void roster_done(struct roster *roster);

/* NULL unless that process is being sampled. */
struct subject *roster_find(const struct roster *roster, pid_t pid);
size_t roster_count_sampled(const struct roster *roster);
size_t roster_count_skipped(const struct roster *roster, enum skip_reason reason);
/* Whether so much memory has been taken since the budget was last looked at that no more work should be begun. */
bool roster_has_surged(const struct roster *roster);

/* For a process that the user has named, before the start. */
int roster_add(struct roster *roster, pid_t pid, struct text *why);
/* Reads what is known of those processes, and lets the others join that the rules choose. */
int roster_prepare(struct roster *roster);
/* Has the named ones sampled from now on. */
int roster_watch(struct roster *roster);
/* Adds a process while sampling is under way, unless it is there. It may have gone already, which is no error. For lack
 * of descriptors it is skipped, and the user is told. */
void roster_join(struct roster *roster, pid_t pid);
/* The same for a process of a launched command, unless it is in the middle of an exec. */
void roster_join_child(struct roster *roster, pid_t pid);
/* Opens each process of a launched command that is not open. One that only waits has no sample to bring it in, and the
 * tracer does not see every exec. The kernel's events must have been applied up to now. */
void roster_join_descendants(struct roster *roster);
/* The subject of a sample, or NULL. A process of a launched command joins as it was at that sample, even if it has gone
 * or has exec'd since. */
struct subject *roster_find_sampled(struct roster *roster, const struct sample_record *record);

/* A task_filter_fn, whose context is the roster. */
bool roster_wants_event(void *context, const struct task_event *event);
/* Takes the kernel's events in the order of their times. */
void roster_apply(struct roster *roster, const struct task_event *event);
/* Makes up for lost events by reading /proc, though not too often. */
void roster_recover(struct roster *roster, uint64_t time);
/* For each step of the loop. */
void roster_advance(struct roster *roster);
/* Lets go of the processes that the new options would not have chosen, or would attach to otherwise, and lets others
 * join. */
void roster_reconfigure(struct roster *roster, const struct attach_options *attach, const struct label_rules *rules);

/* Sets how many descriptors the processes' files must leave free. */
void roster_reserve_descriptors(struct roster *roster);
/* Keeps a process from joining: for lack of descriptors until there are some, for its memory until it exits. */
void roster_skip(struct roster *roster, const struct live_process *process, enum skip_reason reason);
/* Lets those join for which there are descriptors now, and forgets those that have gone. */
void roster_retry_skipped(struct roster *roster);

void roster_end(struct roster *roster, struct subject *subject, enum subject_state state);
/* Both block until every process has been left as it was found. After a pause, roster_advance() takes them up again. */
void roster_end_all(struct roster *roster);
void roster_pause_all(struct roster *roster);
/* No frame of any process may be in use. */
void roster_forget_ended(struct roster *roster);
