#include "userspace/capture/roster.h"

#include <sys/epoll.h>

#include "base/clock.h"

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

int roster_add(struct session *session, pid_t pid, pid_t *ret_owner)
{
    struct subject *subject;
    const int result = subject_new(pid, &session->options.attach, &session->modules, &subject, ret_owner);
    if (result < 0)
        return result;
    subject->index = (uint32_t)session->subjects.count;
    if (ARRAY_PUSH(&session->subjects, subject) < 0) {
        subject_free(subject);
        return -ENOMEM;
    }
    if (hash_map_set_pointer(&session->subject_by_pid, (uint64_t)pid, subject) < 0)
        return -ENOMEM;
    return session_poll_on(session, subject->process.pid_fd, EPOLLIN | EPOLLONESHOT, subject);
}

int roster_prepare(struct session *session, struct subject *subject)
{
    recorder_attach(session->recorder, subject->index, &subject->process.target, &subject->recording);
    subject_prepare(subject);
    if (session->options.event == EVENT_WALL)
        subject->threads_fd = sampler_open_threads(session->sampler, subject->process.pid);
    return session->options.event == EVENT_WALL ? MIN(subject->threads_fd, 0) : 0;
}

void roster_join(struct session *session, pid_t pid)
{
    pid_t owner;
    if (session_find(session, pid) || roster_add(session, pid, &owner) < 0)
        return;
    (void)roster_prepare(session, session_find(session, pid));
    (void)sampler_watch(session->sampler, pid);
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

void roster_apply(struct session *session, const struct task_event *event)
{
    struct subject *subject = session_find(session, event->pid);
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
            subject_free(subject);
            continue;
        }
        process_view_trim(subject->view);
        subject->index = (uint32_t)kept;
        session->subjects.items[kept++] = subject;
        (void)hash_map_set_pointer(&session->subject_by_pid, (uint64_t)subject->process.pid, subject);
    }
    session->subjects.count = kept;
}
