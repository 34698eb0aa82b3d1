#include "userspace/session/roster.h"

#include <signal.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/support/message.h"

/* The note, the map's folder, the socket and the map's files are opened some time after a process has joined. */
#define DESCRIPTORS_TO_ATTACH 5

struct subject *session_find(const struct session *session, pid_t pid)
{
    struct subject *subject = hash_map_pointer(&session->subject_by_pid, (uint64_t)pid);
    return subject && subject->state == SUBJECT_SAMPLED ? subject : NULL;
}

size_t session_count_sampled(const struct session *session)
{
    size_t count = 0;
    ARRAY_FOREACH(subject, &session->subjects)
        count += (*subject)->state == SUBJECT_SAMPLED;
    return count;
}

/* Takes `*owned` over if it can be added. */
static int enrol(struct session *session, struct subject **owned)
{
    struct subject *subject = *owned;
    subject->index = (uint32_t)session->subjects.count;
    if (ARRAY_RESERVE(&session->subjects, session->subjects.count + 1) < 0 ||
        hash_map_set_pointer(&session->subject_by_pid, (uint64_t)subject->process.pid, subject) < 0)
        return -ENOMEM;
    session->subjects.items[session->subjects.count++] = TAKE(*owned);
    if (subject->process.pid_fd < 0)
        return 0;
    return session_poll_on(session, subject->process.pid_fd, EPOLLIN | EPOLLONESHOT, subject);
}

int roster_add(struct session *session, pid_t pid, pid_t *ret_owner)
{
    AUTO(subject_free_pointer) struct subject *subject = NULL;
    const int result = subject_new(pid, &session->options.attach, &session->modules, &subject, ret_owner);
    return result < 0 ? result : enrol(session, &subject);
}

void roster_reserve_descriptors(struct session *session)
{
    unsigned count = ROSTER_RESERVED_DESCRIPTORS;
    ARRAY_FOREACH(subject, &session->subjects)
        if ((*subject)->attachment.state == ATTACHMENT_WAITING || attachment_is_busy(&(*subject)->attachment))
            count += DESCRIPTORS_TO_ATTACH;
    session->modules.reserved_descriptors = count;
}

int roster_prepare(struct session *session, struct subject *subject)
{
    roster_reserve_descriptors(session);
    recorder_attach(session->recorder, session->recorded_count++, &subject->process.target, &subject->recording);
    const int result = subject_prepare(subject);
    if (result < 0 || session->options.event != EVENT_WALL)
        return result;
    subject->threads_fd = sampler_open_threads(session->sampler, subject->process.pid);
    return MIN(subject->threads_fd, 0);
}

static bool has_descriptors_to_join(struct session *session)
{
    roster_reserve_descriptors(session);
    return io_has_spare_descriptors(session->modules.reserved_descriptors + DESCRIPTORS_TO_ATTACH);
}

/* As subject_new(), or -EMFILE. With `start_ticks`, a later process that has the pid counts as none. */
static int try_to_join(struct session *session, pid_t pid, uint64_t *start_ticks)
{
    AUTO(subject_free_pointer) struct subject *owned = NULL;
    pid_t owner;
    const int result = subject_new(pid, &session->options.attach, &session->modules, &owned, &owner);
    if (result < 0)
        return result == -ENFILE ? -EMFILE : result;
    struct subject *subject = owned;
    if (*start_ticks && *start_ticks != subject->process.start_ticks)
        return -ESRCH;
    *start_ticks = subject->process.start_ticks;
    if (!has_descriptors_to_join(session) ||
        (roster_prepare(session, subject) < 0 && subject->model->lacks_descriptors))
        return -EMFILE;
    (void)enrol(session, &owned);
    return owned ? -ENOMEM : roster_watch(session, subject);
}

static bool has_new_owner(const struct skipped_process *skipped)
{
    AUTO(live_process_close) struct live_process process;
    return skipped->start_ticks && live_process_open(&process, skipped->pid) == 0 &&
           process.start_ticks != skipped->start_ticks;
}

/* An earlier process with that pid is struck off. */
static bool is_skipped(struct session *session, pid_t pid)
{
    ARRAY_FOREACH(skipped, &session->skipped) {
        if (skipped->pid != pid)
            continue;
        /* A command's child is asked about at each of its samples, and its retry notices a new owner soon enough. */
        if (session->options.launch || !has_new_owner(skipped))
            return true;
        *skipped = session->skipped.items[--session->skipped.count];
        break;
    }
    return false;
}

void roster_skip(struct session *session, const struct live_process *process, enum skip_reason reason)
{
    (void)ARRAY_PUSH(&session->skipped, (struct skipped_process){process->pid, process->start_ticks, reason});
}

size_t roster_count_skipped(const struct session *session, enum skip_reason reason)
{
    size_t count = 0;
    ARRAY_FOREACH(skipped, &session->skipped)
        count += skipped->reason == reason;
    return count;
}

int roster_watch(struct session *session, struct subject *subject)
{
    const struct process_model *model = subject->model;
    const struct target target = live_process_target(&subject->process);
    struct hijack_place place = {0};
    const struct hijack_code *code = model->runtime_module ? module_hijack_code(model->runtime_module) : NULL;
    subject->awaits_hijack =
        !model->runtime_module || (code && hijack_locate(code, &target, model->runtime.load_bias, &place) == -EAGAIN);
    const struct hijack_record record = {place.tls_module, place.tls_offset, place.state_offset, place.saved_offset};
    return sampler_watch(session->sampler, subject->process.pid, &record);
}

void roster_join(struct session *session, pid_t pid)
{
    struct skipped_process skipped = {.pid = pid, .reason = SKIPPED_FOR_DESCRIPTORS};
    if (session_find(session, pid) || is_skipped(session, pid))
        return;
    if (session->options.rules && session_has_surged(session)) {
        session->has_lost_events = true; /* so it is offered again in a moment */
    } else if (try_to_join(session, pid, &skipped.start_ticks) == -EMFILE) {
        warning("pid %d is skipped, and tried again each second: " OUT_OF_DESCRIPTORS, pid);
        session->has_missed_processes = true;
        (void)ARRAY_PUSH(&session->skipped, skipped);
    }
}

void roster_join_sampled(struct session *session, const struct sample_record *sample)
{
    const pid_t pid = (pid_t)sample->pid;
    struct subject *known = session_find(session, pid);
    if (known && !(known->is_provisional && sample->has_user_stack))
        return;
    if (known)
        roster_end(session, known, SUBJECT_REPLACED);
    const struct lineage_entry *entry = lineage_find(&session->lineage, pid);
    if (!entry || !has_descriptors_to_join(session)) {
        roster_join(session, pid);
        return;
    }
    AUTO(subject_free_pointer) struct subject *owned = NULL;
    if (subject_recall(entry, sample, &session->options.attach, &session->modules, &owned) < 0)
        return;
    struct subject *subject = owned;
    (void)roster_prepare(session, subject);
    if (enrol(session, &owned) == 0 && subject->process.pid_fd >= 0)
        (void)roster_watch(session, subject);
}

static void join_if_chosen(void *context, pid_t pid)
{
    struct session *session = context;
    if (!session_find(session, pid) && discovery_chooses(&session->discovery, pid, NULL))
        roster_join(session, pid);
}

void roster_list_processes(struct session *session)
{
    session->last_listing = clock_now();
    if (session->options.rules)
        discovery_list_processes(join_if_chosen, session);
}

/* Whether it stays skipped. */
static bool retry(struct session *session, struct skipped_process *skipped)
{
    if (kill(skipped->pid, 0) < 0 && errno == ESRCH)
        return false;
    if (skipped->reason == SKIPPED_FOR_MEMORY || !has_descriptors_to_join(session))
        return true;
    if (session->options.rules && !discovery_chooses(&session->discovery, skipped->pid, NULL))
        return false; /* it runs another program by now */
    const int result = try_to_join(session, skipped->pid, &skipped->start_ticks);
    if (result == 0)
        message("pid %d is profiled from now on", skipped->pid);
    return result == -EMFILE;
}

void roster_retry_skipped(struct session *session)
{
    size_t kept = 0;
    ARRAY_FOREACH(skipped, &session->skipped)
        if (retry(session, skipped))
            session->skipped.items[kept++] = *skipped;
    session->skipped.count = kept;

    if (!session->discovery.lacks_descriptors)
        return;
    session->has_missed_processes = true;
    if (!session->is_blind)
        warning("new processes cannot be looked at, which is tried again each second: " OUT_OF_DESCRIPTORS);
    session->discovery.lacks_descriptors = !io_has_spare_descriptors(ROSTER_RESERVED_DESCRIPTORS);
    session->is_blind = session->discovery.lacks_descriptors;
    if (!session->is_blind)
        roster_list_processes(session);
}

void roster_apply(struct session *session, const struct task_event *event)
{
    struct subject *subject = session_find(session, event->pid);
    if (event->kind == TASK_EVENT_EXIT && subject && subject->process.pid_fd < 0)
        roster_end(session, subject, SUBJECT_EXITED);
    /* The tracer does this too, but only for those that it has caught. */
    if (event->kind == TASK_EVENT_EXIT && kill(event->pid, 0) < 0 && errno == ESRCH)
        sampler_unwatch(session->sampler, event->pid);
    if (event->kind == TASK_EVENT_EXIT || event->kind == TASK_EVENT_FORK)
        return;
    if (!subject) {
        if (session->options.rules && event->kind == TASK_EVENT_MAPPING &&
            discovery_chooses(&session->discovery, event->pid, &event->mapping))
            roster_join(session, event->pid);
        return;
    }
    if (event->time <= subject->opened_at) /* the list of its mappings has told that already */
        return;
    if (event->kind == TASK_EVENT_MAPPING) {
        subject_add_mapping(subject, &event->mapping);
        return;
    }

    /* After an exec nothing that was known holds. And if the subject has exited, it is a new process with its pid. */
    const bool has_exited = live_process_has_exited(&subject->process);
    roster_end(session, subject, has_exited ? SUBJECT_EXITED : SUBJECT_REPLACED);
    if (!session->options.rules && !session->options.launch && !has_exited)
        roster_join(session, event->pid);
}

void roster_end(struct session *session, struct subject *subject, enum subject_state state)
{
    if (subject->state == SUBJECT_SAMPLED) {
        if (!session->options.launch) /* whose processes stay watched through an exec */
            sampler_unwatch(session->sampler, subject->process.pid);
        subject->state = state;
        subject->ended_at = clock_now();
    }
    close_fd(&subject->threads_fd);
    event_stream_stop(&subject->allocations.stream);
    attachment_end(&subject->attachment, state != SUBJECT_RELEASED);
}

void roster_forget_ended(struct session *session)
{
    size_t kept = 0;
    hash_map_done(&session->subject_by_pid);
    ARRAY_FOREACH(slot, &session->subjects) {
        struct subject *subject = *slot;
        if (subject->state != SUBJECT_SAMPLED && subject->attachment.state == ATTACHMENT_DONE &&
            subject->allocations.stream.state == STREAM_CLOSED) {
            subject_record_labels(subject);
            subject_free(subject);
            session->forgotten_count++;
            continue;
        }
        subject->index = (uint32_t)kept;
        session->subjects.items[kept++] = subject;
        (void)hash_map_set_pointer(&session->subject_by_pid, (uint64_t)subject->process.pid, subject);
    }
    session->subjects.count = kept;
}
