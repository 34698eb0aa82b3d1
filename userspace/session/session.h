/* A session is one run of sampling: the loop that takes samples from the sources to a profile, for processes that are
 * named, found or launched. roster.h keeps its processes, intake.h takes its samples in, upkeep.h bounds what it holds,
 * and report.h tells the user. */
#pragma once

#include "userspace/session/tracer.h"
#include "userspace/session/upkeep.h"

struct session_options {
    unsigned kinds; /* of event */
    unsigned hz;
    bool has_default_rate;
    bool follows_awaits;                        /* samples get their awaiting callers and their request */
    bool keeps_tids, keeps_times, keeps_traces; /* of the samples */
    bool keeps_circumstances;
    struct attach_options attach;
    struct call_options calls;
    const struct label_rules *rules;       /* if set, the .NET processes that they choose are found, now and later */
    const struct event_rules *event_rules; /* if set, they say which of the kinds each of those has */
    struct launch *launch;                 /* if set, that command and its children are profiled until it exits */
    struct pdb_finder *pdbs;               /* if set, frames have source lines */
    const char *capture_path;              /* if set, a capture is written there */
    uint64_t max_memory;                   /* if set, the budget for what is kept about the processes and their files */
    bool is_daemon; /* SIGHUP asks for a reload, costs are rationed, and ended processes go sooner */
};

struct session {
    struct session_options options;
    int epoll_fd, signal_fd;
    struct sampler *sampler;
    struct breakpoints *breakpoints;
    struct task_events *task_events;
    struct tracer *tracer; /* of a launched command */
    struct recorder *recorder;
    struct sources sources;
    struct roster roster;
    struct intake intake;
    struct upkeep upkeep;
    uint64_t started_at, stopped_at;
    bool misses_cpus;
    bool is_interrupted;     /* by a signal that asks to end */
    bool has_spared_command; /* the first such signal was left to a launched command */
    bool wants_reload;
};

/* The session must not move, and must be released after a failure too. */
int session_init(struct session *session, const struct session_options *options, struct text *why);
void session_done(struct session *session);

/* For the processes that the user has named, before the start. */
int session_add(struct session *session, pid_t pid, struct text *why);
int session_start(struct session *session, struct text *why);
/* Waits a moment, though not past `deadline`, and handles what has come. False once there is nothing to go on for. */
bool session_step(struct session *session, uint64_t deadline);
/* For a session that finds its processes. Set the sampler's rate, and collect, just before. */
void session_reconfigure(struct session *session, const struct session_options *options);
/* Warns, once, if a CPU has come online. Sampling it would take the privileges that have been dropped. */
void session_check_cpus(struct session *session);
/* Takes the last samples, and leaves the targets as they were found. */
void session_stop(struct session *session);
/* Names what has been sampled since the last call, and moves it to a zeroed `bundle`, even after a failure. The times
 * are for its profiles, in nanoseconds since 1970. */
int session_collect(struct session *session, uint64_t start, uint64_t end, struct bundle *bundle);
