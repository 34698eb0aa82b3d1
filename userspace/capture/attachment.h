/* Switches a target's perf map on if the policy allows, and off again. It advances in steps that never block, so
 * sampling does not wait for it. */
#pragma once

#include "ipc/exchange.h"
#include "symbolizer/process_view.h"
#include "userspace/capture/attach_note.h"
#include "userspace/capture/attach_policy.h"
#include "userspace/capture/map_folder.h"

#define ATTACHMENT_MAX_FILE_BYTES (64 * MIB)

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

struct attachment {
    struct attach_options options;
    const struct live_process *process;
    struct process_view *view;
    enum attachment_state state;
    struct name_files files;
    struct attach_note note;
    struct map_folder folder;
    struct ipc_exchange exchange;
    struct ipc_process_info info;
    uint64_t next_decision, next_search, search_interval;
    bool is_ending, is_runtime_gone;
    bool was_on;           /* by the doing of this or another dnprof */
    bool is_enable_unsure; /* no reply came, so the runtime may yet run the command */
    struct text no_map_reason;
    const char *trouble; /* what the user should know about the switching off */
};

void attachment_init(struct attachment *attachment, const struct attach_options *options,
                     const struct live_process *process, struct process_view *view);
void attachment_advance(struct attachment *attachment);
/* Starts to leave the target as it was found. Advance it until it is no longer busy. */
void attachment_end(struct attachment *attachment, bool is_runtime_gone);
/* Blocks until it is no longer busy, which a time-out bounds. */
void attachment_wait(struct attachment *attachment);
/* Whether a reply is awaited. */
bool attachment_is_busy(const struct attachment *attachment);
/* Appends what would become of the perf map, and gives whether there would be one. It sends nothing. */
bool attachment_foresee(struct attachment *attachment, struct text *out);
/* Appends what became of the perf map, and why. */
void attachment_describe(const struct attachment *attachment, struct text *out);
void attachment_done(struct attachment *attachment);
