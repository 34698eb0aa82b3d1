/* The pipeline from samples to a profile, on one epoll loop, for processes that are named, found or launched. roster.h
 * keeps its processes, and intake.h takes in what the kernel and the runtimes send. */
#pragma once

#include "userspace/capture/discovery.h"
#include "userspace/capture/subject.h"
#include "userspace/capture/task_events.h"
#include "userspace/capture/tracer.h"

struct session_options {
    enum profile_event event;
    unsigned hz;
    bool may_thin_waits; /* many waiting threads are visited less often than `hz`, and count for more each time */
    struct attach_options attach;
    const struct label_rules *rules; /* if set, the .NET processes that they choose are found, now and later */
    struct launch *launch;           /* if set, that command and its children are profiled until it exits */
    struct pdb_finder *pdbs;         /* if set, frames have source lines */
    const char *capture_path;        /* if set, a capture is written there */
    bool is_service;                 /* SIGHUP asks for a reload, and processes that have ended are forgotten */
};

struct session {
    struct session_options options;
    int epoll_fd, signal_fd;
    struct sampler *sampler;
    struct task_events *task_events;
    struct tracer *tracer; /* of a launched command */
    struct recorder *recorder;
    struct module_cache modules;
    struct discovery discovery;
    ARRAY(struct subject *) subjects;
    struct hash_map subject_by_pid; /* the latest with that pid */
    struct counter counter;
    uint64_t lost_in_ring;
    uint64_t started_at, stopped_at;
    uint64_t known_until;    /* mappings have been read up to this time */
    uint64_t drain_deadline; /* so that a flood of samples cannot keep the loop from its other work */
    uint64_t waits_until;    /* waiting threads have been counted up to this time */
    uint64_t next_waits;
    uint32_t repeats_in_pass;
    uint32_t widest_stride; /* in periods, between two visits of the waiting threads */
    uint64_t hurry_until;
    uint64_t last_listing;
    bool has_lost_events;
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
/* Names what has been sampled since the last call, and moves it to a zeroed `profile`. The caller sets its times. */
int session_collect(struct session *session, struct profile *profile);

/* NULL unless that process is being sampled. */
struct subject *session_find(const struct session *session, pid_t pid);
size_t session_count_sampled(const struct session *session);
/* Wakes the loop for `events` of a descriptor. `tag` is a subject for its exit, and else NULL. */
int session_poll_on(const struct session *session, int fd, uint32_t events, void *tag);
