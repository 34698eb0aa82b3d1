/* The pipeline from samples to a profile, on one epoll loop, for processes that are named, found or launched. roster.h
 * keeps its processes, intake.h takes in what the kernel and the runtimes send, and upkeep.h bounds what it holds. */
#pragma once

#include "userspace/kernel/task_events.h"
#include "userspace/process/discovery.h"
#include "userspace/session/subject.h"
#include "userspace/session/tracer.h"

struct session_options {
    enum event_kind event;
    unsigned hz;
    bool may_thin_waits; /* many waiting threads are visited less often than `hz`, and count for more each time */
    struct attach_options attach;
    const struct label_rules *rules; /* if set, the .NET processes that they choose are found, now and later */
    struct launch *launch;           /* if set, that command and its children are profiled until it exits */
    struct pdb_finder *pdbs;         /* if set, frames have source lines */
    const char *capture_path;        /* if set, a capture is written there */
    uint64_t max_memory;             /* if set, the budget for what is kept about the processes and their files */
    bool is_daemon;                  /* SIGHUP asks for a reload, and processes that have ended are forgotten */
};

enum skip_reason {
    SKIPPED_FOR_DESCRIPTORS,
    SKIPPED_FOR_MEMORY,
};

struct skipped_process {
    pid_t pid;
    uint64_t start_ticks; /* tells it from a later process with its pid; 0 if unknown */
    enum skip_reason reason;
};

struct session {
    struct session_options options;
    int epoll_fd, signal_fd;
    struct sampler *sampler;
    struct task_events *task_events;
    struct tracer *tracer;  /* of a launched command */
    struct lineage lineage; /* likewise */
    struct recorder *recorder;
    struct module_cache modules;
    struct discovery discovery;
    ARRAY(struct subject *) subjects;
    struct hash_map subject_by_pid; /* the latest with that pid */
    ARRAY(struct skipped_process) skipped;
    uint32_t recorded_count;                 /* a capture numbers its processes itself, and forgets none */
    size_t forgotten_count;                  /* of ended processes that are no longer among the subjects */
    uint64_t let_go_count, lost_names_count; /* of processes, for want of memory */
    uint64_t memory_bytes;                   /* that count towards the budget */
    uint64_t allowances_at_upkeep;
    uint64_t forget_at; /* files are to be let go once no sample from before then can come; or 0 */
    uint64_t next_retry, next_sum;
    struct counter counter;
    uint64_t lost_in_ring;
    uint64_t started_at, stopped_at;
    uint64_t known_until;    /* mappings have been read up to this time */
    uint64_t drained_until;  /* and samples up to this one */
    uint64_t drain_deadline; /* so that a flood of samples cannot keep the loop from its other work */
    uint64_t waits_until;    /* waiting threads have been counted up to this time */
    uint64_t next_waits;
    uint32_t repeats_in_pass;
    uint32_t widest_stride; /* in periods, between two visits of the waiting threads */
    uint64_t hurry_until;
    uint64_t last_listing;
    bool has_lost_events;
    bool has_missed_processes; /* for lack of descriptors */
    bool is_blind;             /* new processes cannot even be looked at, and the user has been told */
    bool misses_cpus;
    bool has_backlog;        /* of a runtime's events */
    bool is_interrupted;     /* by a signal that asks to end */
    bool has_spared_command; /* the first such signal was left to a launched command */
    bool wants_reload;
};

/* The session must not move, and must be released after a failure too. Functions that fail say why. */
int session_init(struct session *session, const struct session_options *options);
void session_done(struct session *session);

/* For the processes that the user has named, before the start. */
int session_add(struct session *session, pid_t pid);
int session_start(struct session *session);
/* Waits a moment, though not past `deadline`, and handles what has come. False once there is nothing to go on for. */
bool session_step(struct session *session, uint64_t deadline);
/* For a session that finds its processes. Set the sampler's rate, and collect, just before. */
void session_reconfigure(struct session *session, const struct session_options *options);
/* Warns, once, if a CPU has come online. Sampling it would take the privileges that have been dropped. */
void session_check_cpus(struct session *session);
/* Takes the last samples, and leaves the targets as they were found. */
void session_stop(struct session *session);
/* Names what has been counted so far, so that no frame is in use. */
int session_name_samples(struct session *session);
/* Names what has been sampled since the last call, and moves it to a zeroed `profile`. The caller sets its times. */
int session_collect(struct session *session, struct profile *profile);

/* NULL unless that process is being sampled. */
struct subject *session_find(const struct session *session, pid_t pid);
size_t session_count_sampled(const struct session *session);
/* Wakes the loop for `events` of a descriptor. `tag` is a subject for its exit, and else NULL. */
int session_poll_on(const struct session *session, int fd, uint32_t events, void *tag);

/* Whether so much memory has been taken since the budget was last looked at that no more work should be begun. */
static inline bool session_has_surged(const struct session *session)
{
    return allowance_has_surged(session->allowances_at_upkeep);
}
