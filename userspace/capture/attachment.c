#include "userspace/capture/attachment.h"

#include <poll.h>

#include "base/clock.h"
#include "userspace/capture/diagnostics.h"
#include "userspace/message.h"

#define DECISION_INTERVAL MILLISECONDS(100)
#define MAX_SEARCH_INTERVAL SECONDS(60)
#define REPLY_TIMEOUT SECONDS(2)
#define ENABLE_TIMEOUT SECONDS(20) /* the runtime lists all its methods before it replies */

void attachment_init(struct attachment *attachment, const struct attach_options *options,
                     const struct live_process *process, struct process_view *view)
{
    *attachment = (struct attachment){
        .options = *options,
        .process = process,
        .view = view,
        .note.fd = -1,
        .folder.fd = -1,
        .exchange = IPC_EXCHANGE_IDLE,
        .search_interval = MILLISECONDS(250),
    };
    name_files_init(&attachment->files, process, &view->listed);
    const uint64_t age = live_process_age(process);
    if (age < options->min_age) {
        attachment->next_decision = attachment->next_search = clock_now() + options->min_age - age;
        text_add(&attachment->no_map_reason, "a process that has only just started is not asked for one");
    }
}

static void set_reason(struct attachment *attachment, const char *reason)
{
    text_clear(&attachment->no_map_reason);
    text_add(&attachment->no_map_reason, reason);
}

/* Gives up before anything has been switched on. `error` may be 0. */
static void hold_back(struct attachment *attachment, const char *reason, int error)
{
    set_reason(attachment, reason);
    if (error < 0)
        text_printf(&attachment->no_map_reason, " (%s)", strerror(-error));
    ipc_exchange_end(&attachment->exchange);
    attach_note_remove(&attachment->note);
    attachment->state = ATTACHMENT_PASSIVE;
}

static int send_command(struct attachment *attachment, enum ipc_command command, struct cursor payload,
                        uint64_t timeout)
{
    return diagnostics_send(attachment->process, command, payload, timeout, &attachment->exchange);
}

/* The costly facts, which only matter once the process may be spoken to, are left out unless `is_thorough`. */
static struct attach_decision decide(struct attachment *attachment, bool is_thorough)
{
    const struct live_process *process = attachment->process;
    struct process_view *view = attachment->view;
    struct attach_facts facts = {.mode = attachment->options.mode, .has_runtime = view->runtime_module != NULL};
    if (facts.has_runtime && facts.mode != PERF_MAP_NEVER) {
        facts.version = view->runtime.file.version;
        facts.is_stopped = live_process_is_stopped(process);
        facts.has_started = is_thorough || diagnostics_has_started(process);
    }
    if (is_thorough) {
        const char *setting = live_process_setting(process, "PerfMapEnabled");
        facts.has_own_map = name_files_find(&attachment->files) || (setting && strtoul(setting, NULL, 16) != 0);
        const int collectible = clr_code_map_has_collectible_assembly(&view->code_map);
        facts.may_have_collectible_assembly = collectible > 0 || (collectible < 0 && view->runtime.is_known_version);
    }
    return attach_policy_decide(&facts);
}

static void use_map(struct attachment *attachment)
{
    attach_note_share(&attachment->note);
    attachment->was_on = true;
    attachment->state = ATTACHMENT_ON;
}

static void begin(struct attachment *attachment)
{
    struct attach_decision decision = decide(attachment, false);
    set_reason(attachment, decision.reason ? decision.reason : "the profile ended before it was switched on");
    if (decision.action == ATTACH_SEND_NOTHING)
        attachment->state = ATTACHMENT_PASSIVE;
    if (decision.action == ATTACH_SEND_NOTHING || decision.action == ATTACH_WAIT)
        return;

    const int note_state = attach_note_take(&attachment->note, attachment->process);
    if (note_state == -EAGAIN)
        return;
    if (note_state < 0) {
        hold_back(attachment, "cannot write to " ATTACH_NOTE_FOLDER, note_state);
        return;
    }
    const int folder_error = map_folder_open(&attachment->folder, attachment->process);
    if (note_state != NOTE_NEW && (name_files_find(&attachment->files) || note_state == NOTE_SHARED)) {
        use_map(attachment);
        return;
    }

    decision = decide(attachment, true);
    int result = 0;
    if (attachment->options.only_cleans_up)
        hold_back(attachment, "it was not asked for", 0);
    else if (decision.action != ATTACH_ENABLE)
        hold_back(attachment, decision.reason, 0);
    else if (folder_error < 0)
        hold_back(attachment, "its folder cannot be opened", folder_error);
    else if ((result = send_command(attachment, IPC_PROCESS_INFO, cursor_over("", 0), REPLY_TIMEOUT)) == -ENOENT)
        hold_back(attachment, "the process has no diagnostics socket", 0);
    else if (result < 0)
        hold_back(attachment, "the diagnostics socket cannot be used", result);
    else
        attachment->state = ATTACHMENT_PROBING;
}

static void enable(struct attachment *attachment)
{
    /* Time has passed, and an assembly may have been loaded. */
    const struct attach_decision decision = decide(attachment, true);
    if (decision.action != ATTACH_ENABLE) {
        hold_back(attachment, decision.reason, 0);
        return;
    }
    if (map_folder_prepare(&attachment->folder, &attachment->files) < 0) {
        hold_back(attachment, "something other than a regular file is in its place", 0);
        return;
    }
    if (decision.reason)
        warning("pid %d: warning: --perf-map force overrides a hazard: %s", attachment->process->pid, decision.reason);

    const uint32_t type = attachment->options.wants_jitdump ? IPC_PERF_MAP_AND_JITDUMP : IPC_PERF_MAP_ONLY;
    int result = attach_note_mark(&attachment->note, attachment->process, attachment->folder.fd);
    if (result == 0)
        result = send_command(attachment, IPC_ENABLE_PERF_MAP, cursor_over(&type, sizeof(type)), ENABLE_TIMEOUT);
    if (result < 0)
        hold_back(attachment, "the request could not be sent", result);
    else
        attachment->state = ATTACHMENT_ENABLING;
}

static void finish(struct attachment *attachment, bool keeps_note)
{
    ipc_exchange_end(&attachment->exchange);
    if (attachment->note.fd >= 0)
        map_folder_clean(&attachment->folder, &attachment->files);
    if (keeps_note)
        close_fd(&attachment->note.fd); /* the next run finishes the job */
    attach_note_remove(&attachment->note);
    attachment->state = ATTACHMENT_DONE;
}

static void switch_off(struct attachment *attachment)
{
    const bool is_last = attach_note_is_last(&attachment->note);
    if (is_last && !attachment->is_runtime_gone)
        (void)name_files_find(&attachment->files); /* what another run asked for is ours to delete too */
    name_files_finish(&attachment->files);
    if (!is_last || attachment->is_runtime_gone) {
        finish(attachment, false);
        return;
    }

    /* A stopped runtime runs the command when it continues, so it is sent but not waited for. */
    const bool will_reply = !live_process_is_stopped(attachment->process) && !attachment->is_enable_unsure;
    if (send_command(attachment, IPC_DISABLE_PERF_MAP, cursor_over("", 0), will_reply ? REPLY_TIMEOUT : 0) == 0) {
        attachment->state = ATTACHMENT_DISABLING;
        return;
    }
    /* A runtime that is shutting down removes its socket and closes the map by itself. */
    const bool is_still_on = name_files_find(&attachment->files);
    name_files_finish(&attachment->files);
    if (is_still_on)
        attachment->trouble = "it could not be switched off, as the diagnostics socket has gone; its file is deleted";
    finish(attachment, false);
}

static void take_enable_reply(struct attachment *attachment, int result)
{
    /* The reply says OK even when the file could not be made. */
    const bool is_written = name_files_find(&attachment->files);
    attachment->is_enable_unsure = result == -ETIMEDOUT;
    ipc_exchange_end(&attachment->exchange);
    if (result == 0 && is_written) {
        use_map(attachment);
        return;
    }
    if (result == 0)
        set_reason(attachment, "the process cannot create the file: its folder is read-only or full, or holds "
                               "another user's file of that name");
    else
        set_reason(attachment, result == -EREMOTEIO ? "the runtime refused the request" : "the request got no answer");
    attachment->was_on = is_written;
    switch_off(attachment);
}

static void take_reply(struct attachment *attachment)
{
    struct cursor payload;
    const int result = ipc_exchange_poll(&attachment->exchange, &payload);
    if (result == -EAGAIN)
        return;

    if (attachment->state == ATTACHMENT_ENABLING) {
        take_enable_reply(attachment, result);
    } else if (attachment->state == ATTACHMENT_DISABLING) {
        if (result == -ETIMEDOUT)
            attachment->trouble = "the process is not answering, and will switch it off when it does";
        finish(attachment, result == -ETIMEDOUT && attachment->is_enable_unsure);
    } else if (result == 0 && ipc_decode_process_info(payload, &attachment->info) == 0) {
        enable(attachment);
    } else {
        hold_back(attachment, "the diagnostics socket does not answer", 0);
    }
}

/* For files that the target opens by itself, at any time. */
static void search_for_files(struct attachment *attachment, uint64_t now)
{
    if (now < attachment->next_search || name_files_are_open(&attachment->files))
        return;
    (void)name_files_find(&attachment->files);
    attachment->next_search = now + attachment->search_interval;
    attachment->search_interval = MIN(attachment->search_interval * 2, MAX_SEARCH_INTERVAL);
}

void attachment_advance(struct attachment *attachment)
{
    const uint64_t now = clock_now();
    if (attachment->state == ATTACHMENT_WAITING && now >= attachment->next_decision) {
        attachment->next_decision = now + DECISION_INTERVAL;
        begin(attachment);
    }
    if (attachment->state == ATTACHMENT_WAITING || attachment->state == ATTACHMENT_PASSIVE)
        search_for_files(attachment, now);
    if (attachment_is_busy(attachment))
        take_reply(attachment);

    if (attachment->state == ATTACHMENT_ON && name_files_size(&attachment->files) > ATTACHMENT_MAX_FILE_BYTES) {
        attachment->trouble = "it was switched off early, as its files had passed 64 MB";
        switch_off(attachment);
    } else if (attachment->state == ATTACHMENT_ON && attachment->is_ending) {
        switch_off(attachment);
    }
}

void attachment_end(struct attachment *attachment, bool is_runtime_gone)
{
    attachment->is_ending = true;
    attachment->is_runtime_gone |= is_runtime_gone;
    switch (attachment->state) {
    case ATTACHMENT_PROBING:
        hold_back(attachment, "the diagnostics socket did not answer before the profile ended", 0);
        /* fall through */
    case ATTACHMENT_WAITING:
    case ATTACHMENT_PASSIVE:
        name_files_finish(&attachment->files);
        attachment->state = ATTACHMENT_DONE;
        break;
    case ATTACHMENT_ENABLING:
        attachment->exchange.deadline = MIN(attachment->exchange.deadline, clock_now() + REPLY_TIMEOUT);
        break;
    default:
        break;
    }
    attachment_advance(attachment);
}

void attachment_wait(struct attachment *attachment)
{
    for (; attachment_is_busy(attachment); attachment_advance(attachment)) {
        struct pollfd reply = {.fd = attachment->exchange.fd, .events = POLLIN};
        (void)poll(&reply, 1, clock_milliseconds_until(attachment->exchange.deadline));
    }
}

bool attachment_is_busy(const struct attachment *attachment)
{
    return attachment->exchange.fd >= 0;
}

bool attachment_foresee(struct attachment *attachment, struct text *out)
{
    const bool has_files = name_files_find(&attachment->files);
    struct attach_decision decision = decide(attachment, false);
    if (decision.action == ATTACH_ENABLE || decision.action == ATTACH_HOLD_BACK)
        decision = decide(attachment, true);
    if (decision.action == ATTACH_ENABLE && !diagnostics_has_socket(attachment->process))
        decision = (struct attach_decision){ATTACH_HOLD_BACK, "the process has no diagnostics socket"};

    if (has_files)
        text_add(out, "the perf map that is on");
    else if (decision.action == ATTACH_ENABLE)
        text_add(out, "a perf map on request");
    else
        text_printf(out, "no perf map (%s)", decision.reason);
    return has_files || decision.action == ATTACH_ENABLE;
}

void attachment_describe(const struct attachment *attachment, struct text *out)
{
    const bool has_map = name_files_have_seen(&attachment->files, NAME_FILE_PERF_MAP);
    const bool has_jitdump = name_files_have_seen(&attachment->files, NAME_FILE_JITDUMP);
    const char *files = has_jitdump ? "jitdump" : "perf map";
    if (has_map && has_jitdump)
        files = "perf map and jitdump";

    if (attachment->was_on)
        text_printf(out, "%s switched on for the profile", files);
    else if (has_map || has_jitdump)
        text_printf(out, "read its own %s", files);
    else
        text_printf(out, "no perf map: %s", text_string(&attachment->no_map_reason));
    if (attachment->trouble)
        text_printf(out, "; %s", attachment->trouble);
    if (attachment->options.wants_jitdump && has_map && !has_jitdump)
        text_add(out, "; no jitdump, as the perf map was on already or the file could not be made");
}

void attachment_done(struct attachment *attachment)
{
    name_files_finish(&attachment->files);
    ipc_exchange_end(&attachment->exchange);
    ipc_process_info_done(&attachment->info);
    close_fd(&attachment->note.fd);
    close_fd(&attachment->folder.fd);
    text_done(&attachment->no_map_reason);
}
