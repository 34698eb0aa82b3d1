#include "userspace/attach/attachment.h"

#include <poll.h>

#include "base/clock.h"
#include "userspace/process/process_limits.h"

#define DECISION_INTERVAL MILLISECONDS(100)
#define MIN_REST_INTERVAL MILLISECONDS(200)
#define MAX_INTERVAL SECONDS(60)
#define LIMIT_CHECK_INTERVAL SECONDS(5)
#define RECENT_LOOK SECONDS(1)
#define REPLY_TIMEOUT SECONDS(2)
#define MAX_LISTING_TIME SECONDS(30)
#define DESCRIPTORS_TO_STAY_ON (DIAGNOSTICS_DESCRIPTORS_TO_BEGIN / 2)

static void set_reason(struct attachment *attachment, const char *reason, int error)
{
    text_clear(&attachment->no_map_reason);
    text_add(&attachment->no_map_reason, reason);
    if (error < 0)
        text_printf(&attachment->no_map_reason, " (%s)", strerror(-error));
}

void attachment_init(struct attachment *attachment, const struct attach_options *options,
                     struct diagnostics *diagnostics, struct process_model *model)
{
    *attachment = (struct attachment){
        .options = *options,
        .process = diagnostics->process,
        .diagnostics = diagnostics,
        .model = model,
        .note.fd = -1,
        .folder.fd = -1,
        .exchange = IPC_EXCHANGE_IDLE,
        .rest_interval = MAX(options->min_age, MIN_REST_INTERVAL),
        .search_interval = MILLISECONDS(250),
        .file_size_limit = PROCESS_LIMIT_NONE,
    };
    name_files_init(&attachment->files, attachment->process, &model->listed);
    const uint64_t age = live_process_age(attachment->process);
    if (age < options->min_age) {
        attachment->next_decision = attachment->next_search = clock_now() + options->min_age - age;
        set_reason(attachment, "a process that has only just started is not asked for one", 0);
    }
}

/* Gives up, for now or for good, before anything has been switched on. `error` may be 0. */
static void refrain(struct attachment *attachment, enum attach_action action, const char *reason, int error)
{
    set_reason(attachment, reason, error);
    ipc_exchange_end(&attachment->exchange);
    attach_note_remove(&attachment->note);
    close_fd(&attachment->folder.fd);
    attachment->state = action == ATTACH_WAIT ? ATTACHMENT_WAITING : ATTACHMENT_PASSIVE;
}

/* Each setback doubles the wait, so that a process that makes stubs now and then does not slip through in a lull. */
static void postpone(struct attachment *attachment, const char *reason, int error, bool is_setback)
{
    refrain(attachment, ATTACH_WAIT, reason, error);
    if (is_setback)
        attachment->rest_interval = MIN(attachment->rest_interval * 2, MAX_INTERVAL);
    attachment->next_decision = clock_now() + attachment->rest_interval;
}

/* A lack of descriptors, be it the target's or dnprof's, may pass. */
static void fail(struct attachment *attachment, const char *reason, int error, bool shows_error)
{
    if (error == -EMFILE || error == -ENFILE)
        postpone(attachment, reason, shows_error ? error : 0, true);
    else
        refrain(attachment, ATTACH_HOLD_BACK, reason, shows_error ? error : 0);
}

static void send_or_fail(struct attachment *attachment, enum ipc_command command, struct cursor payload,
                         enum attachment_state next)
{
    const int result =
        diagnostics_send(attachment->diagnostics, command, payload, REPLY_TIMEOUT, &attachment->exchange);
    attachment->state = next;
    if (result < 0)
        fail(attachment, text_string(&attachment->diagnostics->trouble), result, false);
}

static void use_map(struct attachment *attachment)
{
    attach_note_share(&attachment->note);
    attachment->was_on = true;
    attachment->state = ATTACHMENT_ON;
}

/* Refrains unless the process has no map of its own, which a disable would end too. To list its descriptors takes
 * milliseconds, so a recent look will do unless the map is about to be switched on. */
static bool lacks_own_map(struct attachment *attachment, bool must_look)
{
    const char *setting = live_process_setting(attachment->process, "PerfMapEnabled");
    const uint64_t looked_at = attachment->files.found_none_at;
    const bool is_recent = looked_at > 0 && clock_now() - looked_at < RECENT_LOOK;
    const int has_files = is_recent && !must_look ? 0 : name_files_find(&attachment->files);
    if (has_files == -E2BIG)
        refrain(attachment, ATTACH_HOLD_BACK, "the process has too many descriptors to look for a map of its own", 0);
    else if (has_files < 0)
        fail(attachment, "dnprof could not look at the files of the process", has_files, true);
    else if (has_files || (setting && strtoul(setting, NULL, 16) != 0))
        refrain(attachment, ATTACH_HOLD_BACK, "the process is set to write its own, and does not", 0);
    else
        return true;
    return false;
}

/* Refrains unless the process may be spoken to. */
static bool may_speak(struct attachment *attachment, struct attach_state *ret_state)
{
    *ret_state = attach_survey_state(attachment->process, attachment->model, attachment->options.mode);
    const struct attach_decision decision = attach_policy_may_speak(ret_state);
    if (decision.action != ATTACH_PROCEED)
        refrain(attachment, decision.action, decision.reason, ret_state->error);
    return decision.action == ATTACH_PROCEED;
}

/* Refrains unless the map may be switched on. */
static bool may_enable(struct attachment *attachment, const struct attach_state *state, const char **ret_hazard)
{
    const int result = map_folder_open(&attachment->folder, attachment->process);
    if (result < 0) {
        fail(attachment, result == -EREMOTE ? "its folder is on FUSE or a network" : "its folder cannot be opened",
             result, result != -EREMOTE);
        return false;
    }
    const struct attach_risks risks =
        attach_survey_risks(attachment->process, attachment->model, &attachment->folder, &attachment->stubs);
    const struct attach_decision decision = attach_policy_may_enable(state, &risks);
    if (decision.action == ATTACH_WAIT)
        postpone(attachment, decision.reason, risks.error, risks.error || risks.stubs == STUBS_BEING_MADE);
    else if (decision.action == ATTACH_HOLD_BACK)
        refrain(attachment, decision.action, decision.reason, 0);
    attachment->file_size_limit = risks.file_size_limit;
    *ret_hazard = decision.reason;
    return decision.action == ATTACH_PROCEED;
}

static void begin(struct attachment *attachment)
{
    struct attach_state state;
    if (!may_speak(attachment, &state))
        return;
    const int note_state = attach_note_take(&attachment->note, attachment->process);
    if (note_state == -EAGAIN) {
        set_reason(attachment, "another dnprof was switching it on or off", 0);
    } else if (note_state < 0) {
        fail(attachment, "cannot write to " ATTACH_NOTE_FOLDER, note_state, true);
    } else if (note_state != NOTE_NEW && (name_files_find(&attachment->files) != 0 || note_state == NOTE_SHARED)) {
        (void)map_folder_open(&attachment->folder, attachment->process);
        use_map(attachment);
    } else if (attachment->options.only_cleans_up) {
        refrain(attachment, ATTACH_HOLD_BACK, "it was not asked for", 0);
    } else if (lacks_own_map(attachment, false)) {
        send_or_fail(attachment, IPC_PROCESS_INFO, cursor_over("", 0), ATTACHMENT_PROBING);
    }
}

/* The hazards are looked for last, so that the command follows the look at once. */
static void enable(struct attachment *attachment)
{
    struct attach_state state;
    const char *hazard;
    const pid_t thread = diagnostics_find_thread(attachment->process);
    if (!may_speak(attachment, &state))
        return;
    /* Where the stubs must be at rest, the first look at them only leads to a second. */
    const bool may_be_last =
        !attach_policy_needs_rest(state.version) || attachment->stubs.has_looked || state.mode == PERF_MAP_FORCE;
    if (!lacks_own_map(attachment, may_be_last) || !may_enable(attachment, &state, &hazard))
        return;
    if (map_folder_prepare(&attachment->folder, &attachment->files) < 0) {
        refrain(attachment, ATTACH_HOLD_BACK, "something other than a regular file is in its place", 0);
        return;
    }
    const int result = attach_note_mark(&attachment->note, attachment->process, attachment->folder.fd);
    if (result < 0) {
        fail(attachment, "cannot write to " ATTACH_NOTE_FOLDER, result, true);
        return;
    }
    attachment->overridden_hazard = hazard;

    const uint32_t type = attachment->options.wants_jitdump ? IPC_PERF_MAP_AND_JITDUMP : IPC_PERF_MAP_ONLY;
    attachment->work =
        (struct enable_work){thread, clock_now(), .cpu_time = attachment->work.cpu_time,
                             .thread_cpu_time = live_process_thread_cpu_time(attachment->process, thread)};
    send_or_fail(attachment, IPC_ENABLE_PERF_MAP, cursor_over(&type, sizeof(type)), ATTACHMENT_ENABLING);
}

static void finish(struct attachment *attachment, bool keeps_note)
{
    ipc_exchange_end(&attachment->exchange);
    name_files_finish(
        &attachment->files); /* only now, as a runtime that buffers its map writes the end on closing it */
    if (attachment->note.fd >= 0)
        map_folder_clean(&attachment->folder, &attachment->files);
    if (keeps_note)
        close_fd(&attachment->note.fd); /* the next run finishes the job */
    attach_note_remove(&attachment->note);
    const bool begins_anew = attachment->is_pausing && !attachment->is_ending && !attachment->is_enable_unsure;
    attachment->state = begins_anew ? ATTACHMENT_WAITING : ATTACHMENT_DONE;
    attachment->is_pausing = false;
}

static void add_trouble(struct attachment *attachment, const char *what, const char *why)
{
    text_printf(&attachment->trouble, "; %s%s", what, why);
}

static void switch_off(struct attachment *attachment)
{
    const bool is_last = attach_note_is_last(&attachment->note);
    if (is_last && !attachment->is_runtime_gone)
        (void)name_files_find(&attachment->files); /* what another run asked for is ours to delete too */
    if (!is_last || attachment->is_runtime_gone) {
        finish(attachment, false);
        return;
    }

    /* A stopped runtime runs the command when it continues, so it is sent but not waited for. */
    const bool will_reply = !live_process_is_stopped(attachment->process) && !attachment->is_enable_unsure;
    const int result = diagnostics_send(attachment->diagnostics, IPC_DISABLE_PERF_MAP, cursor_over("", 0),
                                        will_reply ? REPLY_TIMEOUT : 0, &attachment->exchange);
    if (result == 0) {
        attachment->state = ATTACHMENT_DISABLING;
        return;
    }
    /* A runtime that is shutting down closes its socket and the map by itself. */
    const bool is_still_on = name_files_find(&attachment->files) > 0;
    if (is_still_on)
        add_trouble(attachment, "its file is deleted, but it stays on until the next profile, as ",
                    text_string(&attachment->diagnostics->trouble));
    finish(attachment, is_still_on);
}

static void note_silence(struct attachment *attachment, const char *request)
{
    if (!attachment->unanswered_request && !live_process_is_stopped(attachment->process))
        attachment->unanswered_request = request;
}

/* Gives whether the thread has run since the last call. */
static bool measure_work(struct attachment *attachment)
{
    struct enable_work *work = &attachment->work;
    const uint64_t before = work->thread_cpu_time;
    work->thread_cpu_time = MAX(live_process_thread_cpu_time(attachment->process, work->thread), before);
    work->cpu_time += work->thread_cpu_time - before;
    return work->thread_cpu_time > before;
}

static void take_enable_reply(struct attachment *attachment, int result)
{
    /* The runtime lists all its methods before it replies, and is given the time for as long as it works. */
    const uint64_t now = clock_now();
    if (measure_work(attachment) && result == -ETIMEDOUT && now < attachment->work.start + MAX_LISTING_TIME) {
        attachment->exchange.deadline = now + REPLY_TIMEOUT;
        return;
    }
    attachment->work.end = now;
    attachment->is_enable_unsure = result == -ETIMEDOUT;
    ipc_exchange_end(&attachment->exchange);

    /* The reply says OK even when the file could not be made. */
    const int is_written = name_files_find(&attachment->files);
    if (result == 0 && is_written > 0) {
        use_map(attachment);
        return;
    }
    if (result == -ETIMEDOUT)
        note_silence(attachment, "switch its perf map on");
    if (result == -ECONNRESET)
        set_reason(attachment, "the process ended while it was switching the map on", 0);
    else if (result < 0)
        set_reason(attachment, result == -EREMOTEIO ? "the runtime refused the request" : "the request got no answer",
                   0);
    else if (is_written < 0)
        set_reason(attachment, "dnprof could not open it", is_written);
    else
        set_reason(attachment,
                   "the process cannot create the file: its folder is read-only or full, or holds another user's file "
                   "of that name",
                   0);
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
        if (result == -ETIMEDOUT) {
            note_silence(attachment, "switch its perf map off");
            add_trouble(attachment, "the process is not answering, and will switch it off when it does", "");
        }
        finish(attachment, result == -ETIMEDOUT && attachment->is_enable_unsure);
    } else {
        ipc_process_info_done(&attachment->info);
        if (result == 0 && ipc_decode_process_info(payload, &attachment->info) == 0)
            enable(attachment);
        else
            refrain(attachment, ATTACH_HOLD_BACK, "the diagnostics socket does not answer", 0);
    }
}

/* For files that the target opens by itself, at any time. */
static void search_for_files(struct attachment *attachment, uint64_t now)
{
    if (now < attachment->next_search || name_files_are_open(&attachment->files))
        return;
    if (attachment->files.found_none_at < now) /* else this very step has looked */
        (void)name_files_find(&attachment->files);
    attachment->next_search = now + attachment->search_interval;
    attachment->search_interval = MIN(attachment->search_interval * 2, MAX_INTERVAL);
}

/* Why the map must not stay on, or NULL. */
static const char *find_excess(struct attachment *attachment, bool checks_limits)
{
    const uint64_t size = name_files_size(&attachment->files);
    if (size == attachment->checked_size && !checks_limits)
        return NULL;
    attachment->checked_size = size;
    if (size > ATTACH_MAX_FILE_BYTES)
        return "its files had passed 64 MB";
    if (size > attach_policy_allowance(map_folder_room(&attachment->folder) + size))
        return "its folder was running out of room";

    struct process_limits limits;
    if (!checks_limits || process_limits_read(attachment->process, &limits) < 0)
        return NULL;
    if (limits.file_size < attachment->file_size_limit)
        return "the process had been given a limit on the size of files";
    if (process_limits_has_descriptors(attachment->process, &limits, DESCRIPTORS_TO_STAY_ON) == 0)
        return "the process was running out of descriptors";
    return NULL;
}

static void guard_limits(struct attachment *attachment, uint64_t now)
{
    const bool checks_limits = now >= attachment->next_limit_check;
    if (checks_limits)
        attachment->next_limit_check = now + LIMIT_CHECK_INTERVAL;
    const char *excess = find_excess(attachment, checks_limits);
    /* While the process has no descriptor for the command, the map stays on, and this is tried again. */
    if (!excess || diagnostics_check(attachment->diagnostics, IPC_DISABLE_PERF_MAP) == -EMFILE)
        return;
    add_trouble(attachment, "it was switched off early, as ", excess);
    switch_off(attachment);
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

    if (attachment->state == ATTACHMENT_ON && (attachment->is_ending || attachment->is_pausing))
        switch_off(attachment);
    else if (attachment->state == ATTACHMENT_ON)
        guard_limits(attachment, now);
}

void attachment_end(struct attachment *attachment, bool is_runtime_gone)
{
    attachment->is_ending = true;
    attachment->is_runtime_gone |= is_runtime_gone;
    if (attachment->state == ATTACHMENT_PROBING)
        refrain(attachment, ATTACH_HOLD_BACK,
                attachment->stubs.has_looked ? "the profile ended before it was switched on"
                                             : "the diagnostics socket did not answer before the profile ended",
                0);
    if (attachment->state == ATTACHMENT_WAITING || attachment->state == ATTACHMENT_PASSIVE) {
        name_files_finish(&attachment->files);
        attachment->state = ATTACHMENT_DONE;
    }
    attachment_advance(attachment);
}

void attachment_pause(struct attachment *attachment)
{
    if (attachment->state == ATTACHMENT_PROBING)
        refrain(attachment, ATTACH_WAIT, "dnprof was suspended", 0);
    attachment->is_pausing = attachment->state == ATTACHMENT_ENABLING || attachment->state == ATTACHMENT_ON;
    if (attachment->is_pausing)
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

bool attachment_has_caused(const struct attachment *attachment, pid_t thread, uint64_t time)
{
    const struct enable_work *work = &attachment->work;
    return thread == work->thread && time >= work->start &&
           (time <= work->end || attachment->state == ATTACHMENT_ENABLING);
}

bool attachment_foresee(struct attachment *attachment, struct text *out)
{
    if (name_files_find(&attachment->files) > 0) {
        text_add(out, "the perf map that is on");
        return true;
    }
    struct attach_state state;
    const char *hazard;
    bool is_possible = may_speak(attachment, &state) && lacks_own_map(attachment, false);
    if (is_possible && diagnostics_check(attachment->diagnostics, IPC_ENABLE_PERF_MAP) < 0) {
        set_reason(attachment, text_string(&attachment->diagnostics->trouble), 0);
        is_possible = false;
    }
    /* One look cannot tell whether stubs are being made, and that is no reason yet. */
    if (is_possible && !may_enable(attachment, &state, &hazard))
        is_possible = attachment->state == ATTACHMENT_WAITING && attachment->stubs.has_looked;
    if (is_possible)
        text_add(out, "a perf map on request");
    else
        text_printf(out, "no perf map (%s)", text_string(&attachment->no_map_reason));
    return is_possible;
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
    else if ((has_map || has_jitdump) && !attachment->work.start)
        text_printf(out, "read its own %s", files);
    else
        text_printf(out, "no perf map: %s", text_string(&attachment->no_map_reason));
    if (attachment->was_on && attachment->work.cpu_time > 0)
        text_printf(out, ", which cost it %.0f ms of CPU (left out of the profile)",
                    MAX(1000 * clock_in_seconds(attachment->work.cpu_time), 1));
    text_add(out, text_string(&attachment->trouble));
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
    text_done(&attachment->trouble);
}
