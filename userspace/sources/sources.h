/* Runs the sources of a session's kinds of event side by side, so that the session need know none of them. */
#pragma once

#include "userspace/sources/source.h"

/* What a set of kinds needs from the kernel and from the runtimes. */
struct source_needs {
    bool timers, waiting_threads, looks, breakpoints, spare_breakpoint, runtime_events, awaits;
    bool every_process; /* no timer may ever find a process that has samples, so each must be opened at its birth */
};

struct sources {
    struct source_run run;
    uint64_t next_polls[SAMPLED_EVENT_KIND_COUNT];
    struct ration poll_rations[SAMPLED_EVENT_KIND_COUNT];
    unsigned kinds_by_activity[THREAD_ACTIVITY_COUNT];
    bool must_empty_ring;
    bool has_backlog; /* of a runtime's events */
};

struct source_needs sources_needs(unsigned kinds);
/* Whether those kinds could be had from the process now. */
int sources_check(unsigned kinds, struct diagnostics *diagnostics, struct text *why);

/* `sources` must not move afterwards, and must be released after a failure too. */
int sources_init(struct sources *sources, const struct source_run *run);
/* Once the first processes are watched; and at the end, before they are let go. */
int sources_start(struct sources *sources, struct text *why);
void sources_stop(struct sources *sources);
/* Every process must have been removed. */
void sources_done(struct sources *sources);

/* Set the first four members of `process`, and leave the rest zero. It must be removed after a failure too. */
int sources_add(struct sources *sources, struct source_process *process);
/* Stops sampling it. Its last events come with later drains. */
void sources_end(struct source_process *process);
/* Whether no more of its samples can come. */
bool sources_are_done_with(const struct source_process *process);
void sources_remove(struct source_process *process);

/* The time by which sources_poll() and sources_drain() should be called again, or UINT64_MAX. */
uint64_t sources_next_time(const struct sources *sources);
/* Polls those whose time has come; or with `is_last`, all. */
void sources_poll(struct sources *sources, bool is_last);
/* Passes on the samples in the ring, until the sink asks for a break. Gives whether the ring is empty. */
bool sources_drain_ring(struct sources *sources);
/* Passes on the runtimes' events, a bounded amount at a time. */
void sources_drain_events(struct sources *sources);
/* Both block until the runtimes have sent their last events. After a pause, the next drain asks for more. */
void sources_pause_events(struct sources *sources);
void sources_finish_events(struct sources *sources);

/* Whether the only samples asked for are pending awaits, and those can be read in none of the processes. */
bool sources_lack_awaits(const struct sources *sources);
/* Both append lines that the user should see. */
void sources_describe(const struct sources *sources, struct text *lines);
void sources_describe_process(const struct source_process *process, struct text *lines);
/* Appends the lines that the profile of that kind keeps. sources_describe() has them too. */
void sources_comment(const struct sources *sources, enum event_kind kind, struct text *lines);
/* What the samples of a kind are called. */
const char *sources_noun(enum event_kind kind);
