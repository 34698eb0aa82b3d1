#include "userspace/session/roster.h"

#include <signal.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/session/report.h"

/* The note, the map's folder, the socket and the map's files are opened some time after a process has joined. */
#define DESCRIPTORS_TO_ATTACH 5
#define MIN_LISTING_INTERVAL SECONDS(2)

void roster_init(struct roster *roster, const struct roster_options *options)
{
    *roster = (struct roster){*options, .modules.pdbs = options->pdbs};
    roster->discovery = (struct discovery){.rules = options->rules, .modules = &roster->modules};
}

void roster_done(struct roster *roster)
{
    ARRAY_FOREACH(subject, &roster->subjects)
        subject_free(*subject);
    ARRAY_DONE(&roster->subjects);
    ARRAY_DONE(&roster->skipped);
    hash_map_done(&roster->subject_by_pid);
    lineage_done(&roster->lineage);
    discovery_done(&roster->discovery);
    module_cache_done(&roster->modules);
}

struct subject *roster_find(const struct roster *roster, pid_t pid)
{
    struct subject *subject = hash_map_pointer(&roster->subject_by_pid, (uint64_t)pid);
    return subject && subject->state == SUBJECT_SAMPLED ? subject : NULL;
}

size_t roster_count_sampled(const struct roster *roster)
{
    size_t count = 0;
    ARRAY_FOREACH(subject, &roster->subjects)
        count += (*subject)->state == SUBJECT_SAMPLED;
    return count;
}

size_t roster_count_skipped(const struct roster *roster, enum skip_reason reason)
{
    size_t count = 0;
    ARRAY_FOREACH(skipped, &roster->skipped)
        count += skipped->reason == reason;
    return count;
}

bool roster_has_surged(const struct roster *roster)
{
    return allowance_has_surged(roster->memory_at_last_sum);
}

void roster_reserve_descriptors(struct roster *roster)
{
    unsigned count = ROSTER_RESERVED_DESCRIPTORS;
    ARRAY_FOREACH(subject, &roster->subjects)
        if ((*subject)->attachment.state == ATTACHMENT_WAITING || attachment_is_busy(&(*subject)->attachment))
            count += DESCRIPTORS_TO_ATTACH;
    roster->modules.reserved_descriptors = count;
}

static bool has_descriptors_to_join(struct roster *roster)
{
    roster_reserve_descriptors(roster);
    return io_has_spare_descriptors(roster->modules.reserved_descriptors + DESCRIPTORS_TO_ATTACH);
}

/* Takes `*owned` over if it can be added. */
static int enrol(struct roster *roster, struct subject **owned)
{
    struct subject *subject = *owned;
    subject->index = (uint32_t)roster->subjects.count;
    if (ARRAY_RESERVE(&roster->subjects, roster->subjects.count + 1) < 0 ||
        hash_map_set_pointer(&roster->subject_by_pid, (uint64_t)subject->process.pid, subject) < 0)
        return -ENOMEM;
    roster->subjects.items[roster->subjects.count++] = TAKE(*owned);
    struct epoll_event exit = {.events = EPOLLIN | EPOLLONESHOT, .data.ptr = subject};
    const int pid_fd = subject->process.pid_fd;
    return pid_fd >= 0 && epoll_ctl(roster->options.epoll_fd, EPOLL_CTL_ADD, pid_fd, &exit) < 0 ? -errno : 0;
}

static int prepare(struct roster *roster, struct subject *subject)
{
    roster_reserve_descriptors(roster);
    recorder_attach(roster->recorder, roster->recorded_count++, &subject->process.target, &subject->recording);
    const int result = subject_prepare(subject);
    if (roster->options.event_rules)
        subject->sampled.kinds =
            EVENT_BIT(EVENT_CPU) | event_rules_kinds(roster->options.event_rules, &subject->labels);
    return result < 0 ? result : sources_add(roster->sources, &subject->sampled);
}

/* It is called again until the runtime has been loaded, and the sampler can be told about its return addresses. */
static int watch(const struct roster *roster, struct subject *subject)
{
    if (subject->process.pid_fd < 0)
        return 0;
    const struct process_model *model = subject->model;
    const struct target target = live_process_target(&subject->process);
    struct hijack_place place = {0};
    struct module *runtime = process_model_runtime(model);
    const struct hijack_code *code = runtime ? module_hijack_code(runtime) : NULL;
    const uint64_t load_bias = model->runtime_module ? model->runtime.load_bias : model->aot_load_bias;
    subject->awaits_hijack = !runtime || (code && hijack_locate(code, &target, load_bias, &place) == -EAGAIN);
    const struct hijack_record record = {place.tls_module,
                                         place.tls_offset,
                                         place.state_offset,
                                         place.saved_offset,
                                         place.slot_offset,
                                         place.is_direct,
                                         .vector_entry_bytes = place.vector_entry_bytes};
    return sampler_watch(roster->sources->run.sampler, subject->process.pid, &record);
}

/* Takes `*owned` over, unless there are no descriptors for it. */
static int admit(struct roster *roster, struct subject **owned)
{
    struct subject *subject = *owned;
    if (!has_descriptors_to_join(roster) || (prepare(roster, subject) < 0 && subject->model->lacks_descriptors))
        return -EMFILE;
    (void)enrol(roster, owned);
    return *owned ? -ENOMEM : watch(roster, subject);
}

/* With `*start_ticks` set, a later process that has the pid counts as none. */
static int try_to_join(struct roster *roster, pid_t pid, uint64_t *start_ticks)
{
    AUTO(subject_free_pointer) struct subject *subject = NULL;
    const int result = subject_new(pid, &roster->options.attach, &roster->modules, &subject, NULL);
    if (result < 0)
        return result == -ENFILE ? -EMFILE : result;
    if (*start_ticks && *start_ticks != subject->process.start_ticks)
        return -ESRCH;
    *start_ticks = subject->process.start_ticks;
    return admit(roster, &subject);
}

static bool has_new_owner(const struct skipped_process *skipped)
{
    AUTO(live_process_close) struct live_process process = LIVE_PROCESS_CLOSED;
    return skipped->start_ticks && live_process_open(&process, skipped->pid) == 0 &&
           process.start_ticks != skipped->start_ticks;
}

/* An earlier process with that pid is struck off. */
static bool is_skipped(struct roster *roster, pid_t pid)
{
    ARRAY_FOREACH(skipped, &roster->skipped) {
        if (skipped->pid != pid)
            continue;
        /* A command's child is asked about at each of its samples, and its retry notices a new owner soon enough. */
        if (roster->options.follows_command || !has_new_owner(skipped))
            return true;
        *skipped = roster->skipped.items[--roster->skipped.count];
        break;
    }
    return false;
}

void roster_skip(struct roster *roster, const struct live_process *process, enum skip_reason reason)
{
    (void)ARRAY_PUSH(&roster->skipped, (struct skipped_process){process->pid, process->start_ticks, reason});
}

void roster_join(struct roster *roster, pid_t pid)
{
    struct skipped_process skipped = {.pid = pid, .reason = SKIPPED_FOR_DESCRIPTORS};
    if (roster_find(roster, pid) || is_skipped(roster, pid))
        return;
    if (roster->options.rules && roster_has_surged(roster)) {
        roster->needs_listing = true;
    } else if (try_to_join(roster, pid, &skipped.start_ticks) == -EMFILE) {
        report_skipped(pid);
        roster->has_missed_processes = true;
        (void)ARRAY_PUSH(&roster->skipped, skipped);
    }
}

/* Until the end of an exec it has neither a command line nor an environment, from which its labels come. */
static bool has_command_line(pid_t pid)
{
    AUTO(live_process_close) struct live_process process;
    AUTO_TEXT struct text arguments = {0};
    if (live_process_open(&process, pid) == 0)
        (void)live_process_read_entry(&process, "cmdline", &arguments);
    return arguments.length > 0;
}

void roster_join_child(struct roster *roster, pid_t pid)
{
    const uint64_t now = clock_now();
    if (roster_find(roster, pid) || !has_command_line(pid))
        return;
    roster_join(roster, pid);
    struct subject *subject = roster_find(roster, pid);
    if (subject) /* so that an exec which has begun since the check replaces it */
        subject->opened_at = now;
}

void roster_join_descendants(struct roster *roster)
{
    ARRAY_FOREACH(entry, &roster->lineage.entries) {
        struct subject *subject = roster_find(roster, entry->pid);
        if (subject && subject->is_provisional)
            roster_end(roster, subject, SUBJECT_REPLACED);
        /* The exit of an incomplete one may have been lost, and its pid be a stranger's by now. */
        if (!entry->is_incomplete)
            roster_join_child(roster, entry->pid);
    }
}

struct subject *roster_find_sampled(struct roster *roster, const struct sample_record *record)
{
    const pid_t pid = (pid_t)record->pid;
    struct subject *known = roster_find(roster, pid);
    if (!roster->options.follows_command || (known && !(known->is_provisional && record->has_user_stack)))
        return known;
    if (known)
        roster_end(roster, known, SUBJECT_REPLACED);
    const struct lineage_entry *entry = is_skipped(roster, pid) ? NULL : lineage_find(&roster->lineage, pid);
    AUTO(subject_free_pointer) struct subject *recalled = NULL;
    if (!entry || subject_recall(entry, record, &roster->options.attach, &roster->modules, &recalled) < 0 ||
        admit(roster, &recalled) < 0)
        roster_join(roster, pid);
    return roster_find(roster, pid);
}

static void join_if_chosen(void *context, pid_t pid)
{
    struct roster *roster = context;
    if (!roster_find(roster, pid) && discovery_chooses(&roster->discovery, pid, NULL))
        roster_join(roster, pid);
}

static void list_processes(struct roster *roster)
{
    roster->last_listing = clock_now();
    if (roster->options.rules)
        discovery_list_processes(join_if_chosen, roster);
}

int roster_add(struct roster *roster, pid_t pid, struct text *why)
{
    AUTO(subject_free_pointer) struct subject *subject = NULL;
    if (roster_find(roster, pid))
        return 0;
    int result = subject_new(pid, &roster->options.attach, &roster->modules, &subject, why);
    if (result == 0 && (result = enrol(roster, &subject)) < 0)
        text_printf(why, "cannot follow process %d: %s", pid, strerror(-result));
    return result;
}

int roster_prepare(struct roster *roster)
{
    int result = 0;
    for (size_t i = 0; i < roster->subjects.count && result == 0; i++)
        result = prepare(roster, roster->subjects.items[i]);
    list_processes(roster);
    return result;
}

int roster_watch(struct roster *roster)
{
    int result = 0;
    for (size_t i = 0; i < roster->subjects.count && result == 0; i++)
        result = watch(roster, roster->subjects.items[i]);
    return result;
}

/* Whether it stays skipped. */
static bool retry(struct roster *roster, struct skipped_process *skipped)
{
    if (kill(skipped->pid, 0) < 0 && errno == ESRCH)
        return false;
    if (skipped->reason == SKIPPED_FOR_MEMORY || !has_descriptors_to_join(roster))
        return true;
    if (roster->options.rules && !discovery_chooses(&roster->discovery, skipped->pid, NULL))
        return false; /* it runs another program by now */
    const int result = try_to_join(roster, skipped->pid, &skipped->start_ticks);
    if (result == 0)
        report_resumed(skipped->pid);
    return result == -EMFILE;
}

void roster_retry_skipped(struct roster *roster)
{
    size_t kept = 0;
    ARRAY_FOREACH(skipped, &roster->skipped)
        if (retry(roster, skipped))
            roster->skipped.items[kept++] = *skipped;
    roster->skipped.count = kept;

    if (!roster->discovery.lacks_descriptors)
        return;
    roster->has_missed_processes = true;
    if (!roster->is_blind)
        report_blindness();
    roster->discovery.lacks_descriptors = !io_has_spare_descriptors(ROSTER_RESERVED_DESCRIPTORS);
    roster->is_blind = roster->discovery.lacks_descriptors;
    if (!roster->is_blind)
        list_processes(roster);
}

bool roster_wants_event(void *context, const struct task_event *event)
{
    const struct roster *roster = context;
    if (roster->options.follows_command) /* whose they are shows only once they are in order */
        return true;
    if (event->kind == TASK_EVENT_FORK || event->kind == TASK_EVENT_EXIT)
        return false;
    return roster_find(roster, event->pid) || (roster->options.rules && event->kind == TASK_EVENT_MAPPING &&
                                               discovery_may_be_runtime(&roster->discovery, &event->mapping));
}

/* Of a process of a launched command. */
static void take_exit(struct roster *roster, pid_t pid)
{
    struct subject *subject = roster_find(roster, pid);
    if (subject && subject->process.pid_fd < 0) /* else its descriptor tells when its last thread has gone */
        roster_end(roster, subject, SUBJECT_EXITED);
    /* The tracer does this too, but only for those that it has caught. */
    if (kill(pid, 0) < 0 && errno == ESRCH)
        sampler_unwatch(roster->sources->run.sampler, pid);
}

/* Nothing that was known holds any more. And if the subject has exited, it is a new process with its pid. */
static void take_exec(struct roster *roster, struct subject *subject)
{
    const bool has_exited = live_process_has_exited(&subject->process);
    roster_end(roster, subject, has_exited ? SUBJECT_EXITED : SUBJECT_REPLACED);
    if (!roster->options.rules && !roster->options.follows_command && !has_exited)
        roster_join(roster, subject->process.pid);
}

void roster_apply(struct roster *roster, const struct task_event *event)
{
    const bool is_of_command = lineage_apply(&roster->lineage, event);
    struct subject *subject = roster_find(roster, event->pid);
    /* What happened before a subject was opened is in the list of its mappings. */
    const bool is_news = subject && event->time > subject->opened_at;
    if (event->kind == TASK_EVENT_LOSS)
        roster->needs_listing = true;
    else if (event->kind == TASK_EVENT_EXIT && is_of_command)
        take_exit(roster, event->pid);
    else if (event->kind == TASK_EVENT_EXEC && is_news)
        take_exec(roster, subject);
    else if (event->kind == TASK_EVENT_MAPPING && is_news)
        subject_add_mapping(subject, &event->mapping);
    else if (event->kind == TASK_EVENT_MAPPING && !subject && roster->options.rules &&
             discovery_chooses(&roster->discovery, event->pid, &event->mapping))
        roster_join(roster, event->pid);
}

void roster_recover(struct roster *roster, uint64_t time)
{
    if (!roster->needs_listing || time < roster->last_listing + MIN_LISTING_INTERVAL)
        return;
    roster->needs_listing = false;
    ARRAY_FOREACH(subject, &roster->subjects)
        if ((*subject)->state == SUBJECT_SAMPLED)
            subject_read_mappings(*subject);
    list_processes(roster);
}

void roster_advance(struct roster *roster)
{
    ARRAY_FOREACH(slot, &roster->subjects) {
        struct subject *subject = *slot;
        subject_advance(subject);
        if (subject->awaits_hijack && subject->state == SUBJECT_SAMPLED && process_model_runtime(subject->model))
            (void)watch(roster, subject);
        report_news(subject);
    }
}

void roster_reconfigure(struct roster *roster, const struct attach_options *attach, const struct label_rules *rules)
{
    const struct attach_options *old = &roster->options.attach;
    const bool attaches_alike = old->mode == attach->mode && old->wants_jitdump == attach->wants_jitdump;
    roster->options.attach = *attach;
    roster->options.rules = roster->discovery.rules = rules;
    roster->skipped.count = 0;
    ARRAY_FOREACH(subject, &roster->subjects)
        if (!attaches_alike || !label_rules_choose(rules, &(*subject)->labels))
            roster_end(roster, *subject, SUBJECT_RELEASED);
    list_processes(roster);
}

void roster_end(struct roster *roster, struct subject *subject, enum subject_state state)
{
    if (subject->state == SUBJECT_SAMPLED) {
        if (!roster->options.follows_command) /* whose processes stay watched through an exec */
            sampler_unwatch(roster->sources->run.sampler, subject->process.pid);
        subject->state = state;
        subject->ended_at = clock_now();
    }
    sources_end(&subject->sampled);
    attachment_end(&subject->attachment, state != SUBJECT_RELEASED);
}

/* The targets work at the same time, and each exchange has its own deadline. */
static void await_replies(const struct roster *roster)
{
    ARRAY_FOREACH(subject, &roster->subjects) {
        attachment_wait(&(*subject)->attachment);
        report_news(*subject);
    }
}

void roster_end_all(struct roster *roster)
{
    ARRAY_FOREACH(subject, &roster->subjects)
        roster_end(roster, *subject, live_process_has_exited(&(*subject)->process) ? SUBJECT_EXITED : SUBJECT_RELEASED);
    await_replies(roster);
    ARRAY_FOREACH(subject, &roster->subjects)
        subject_record_labels(*subject);
}

void roster_pause_all(struct roster *roster)
{
    ARRAY_FOREACH(subject, &roster->subjects)
        attachment_pause(&(*subject)->attachment);
    await_replies(roster);
}

void roster_forget_ended(struct roster *roster)
{
    size_t kept = 0;
    hash_map_done(&roster->subject_by_pid);
    ARRAY_FOREACH(slot, &roster->subjects) {
        struct subject *subject = *slot;
        if (subject->state != SUBJECT_SAMPLED && subject->attachment.state == ATTACHMENT_DONE &&
            sources_are_done_with(&subject->sampled)) {
            subject_record_labels(subject);
            subject_free(subject);
            roster->forgotten_count++;
            continue;
        }
        subject->index = (uint32_t)kept;
        roster->subjects.items[kept++] = subject;
        (void)hash_map_set_pointer(&roster->subject_by_pid, (uint64_t)subject->process.pid, subject);
    }
    roster->subjects.count = kept;
}
