/* Switches a target's perf map on if the policy allows, and off again. It advances in steps that never block, so
 * sampling does not wait for it. */
#pragma once

#include "userspace/attach/attach_note.h"
#include "userspace/attach/attach_survey.h"
#include "userspace/process/diagnostics.h"

struct attach_options {
    enum perf_map_mode mode;
    bool wants_jitdump;
    bool only_cleans_up; /* takes over what a killed run left on, and switches nothing on */
    uint64_t min_age;    /* of a process before its map is switched on, so that short-lived ones are spared */
};

enum attachment_state {
    ATTACHMENT_WAITING,
    ATTACHMENT_PROBING, /* an enable is sent only to a socket that has just answered */
    ATTACHMENT_ENABLING,
    ATTACHMENT_ON,
    ATTACHMENT_DISABLING,
    ATTACHMENT_PASSIVE, /* nothing will be sent; files that the target writes by itself are read */
    ATTACHMENT_DONE,
};

/* What the target does to switch its map on: the work of one thread, between two times. */
struct enable_work {
    pid_t thread;
    uint64_t start, end;
    uint64_t thread_cpu_time; /* at the last look */
    uint64_t cpu_time;
};

struct attachment {
    struct attach_options options;
    const struct live_process *process;
    struct diagnostics *diagnostics;
    struct process_model *model;
    enum attachment_state state;
    struct name_files files;
    struct attach_note note;
    struct map_folder folder;
    struct ipc_exchange exchange;
    struct ipc_process_info info;
    struct stub_watch stubs;
    struct enable_work work;
    uint64_t next_decision, rest_interval; /* for which the stubs must stay as they are */
    uint64_t next_search, search_interval;
    uint64_t next_limit_check, checked_size, file_size_limit;
    bool is_ending, is_pausing, is_runtime_gone;
    bool was_on;                    /* by the doing of this or another dnprof */
    bool is_enable_unsure;          /* no reply came, so the runtime may yet run the command */
    const char *overridden_hazard;  /* by --perf-map force; or NULL */
    const char *unanswered_request; /* at which the process stopped answering, though it is running; or NULL */
    struct text no_map_reason;
    struct text trouble; /* what the user should know about the switching off */
};

void attachment_init(struct attachment *attachment, const struct attach_options *options,
                     struct diagnostics *diagnostics, struct process_model *model);
void attachment_advance(struct attachment *attachment);
/* Starts to leave the target as it was found. Advance it until it is no longer busy. */
void attachment_end(struct attachment *attachment, bool is_runtime_gone);
/* The same, but it begins anew if it is advanced after that. */
void attachment_pause(struct attachment *attachment);
/* Blocks until it is no longer busy, which a time-out bounds. */
void attachment_wait(struct attachment *attachment);
/* Whether a reply is awaited. */
bool attachment_is_busy(const struct attachment *attachment);
/* Whether what that thread did at that time was to switch the map on, which is no part of the target's profile. */
bool attachment_has_caused(const struct attachment *attachment, pid_t thread, uint64_t time);
/* Appends what would become of the perf map, and gives whether there would be one. It sends nothing. */
bool attachment_foresee(struct attachment *attachment, struct text *out);
/* Appends what became of the perf map, and why. */
void attachment_describe(const struct attachment *attachment, struct text *out);
void attachment_done(struct attachment *attachment);
