#include "userspace/session/intake.h"

#include <sys/epoll.h>

#include "base/clock.h"
#include "userspace/session/roster.h"

#define HURRY_AFTER_UNSETTLED SECONDS(3)
#define MAX_DRAIN MILLISECONDS(100)
#define MIN_LISTING_INTERVAL SECONDS(2)
#define PERIODS_BETWEEN_READS 10
/* A visit costs the kernel over a microsecond, in cache misses, even if the thread has not run. */
#define MAX_VISITS_PER_PERIOD 200

bool intake_wants_event(void *context, const struct task_event *event)
{
    const struct session *session = context;
    if (session->options.launch) /* whose they are shows only once they are in order */
        return true;
    if (event->kind == TASK_EVENT_FORK || event->kind == TASK_EVENT_EXIT)
        return false;
    return session_find(session, event->pid) || (session->options.rules && event->kind == TASK_EVENT_MAPPING &&
                                                 discovery_may_be_runtime(&session->discovery, &event->mapping));
}

static void apply_task_events(struct session *session, uint64_t time)
{
    for (const struct task_event *event; (event = task_events_next(session->task_events, time));) {
        if (session->options.launch && !lineage_apply(&session->lineage, event) && event->kind == TASK_EVENT_EXIT)
            continue;
        if (event->kind == TASK_EVENT_LOSS)
            session->has_lost_events = true;
        else
            roster_apply(session, event);
    }
    if (!session->has_lost_events || time < session->last_listing + MIN_LISTING_INTERVAL)
        return;
    session->has_lost_events = false;
    ARRAY_FOREACH(subject, &session->subjects)
        if ((*subject)->state == SUBJECT_SAMPLED)
            subject_read_mappings(*subject);
    roster_list_processes(session);
}

/* Code is mapped before it runs, so after this all the mappings are known that earlier samples need. */
static void catch_up(struct session *session)
{
    session->known_until = clock_now();
    task_events_collect(session->task_events);
}

static void advance_to(struct session *session, uint64_t time)
{
    if (time > session->known_until)
        catch_up(session);
    apply_task_events(session, time);
}

/* Code is listed before it runs. */
static void begin_count(struct session *session, struct subject *subject, uint64_t time)
{
    if (subject) {
        subject->sample_count++;
        subject_read_names(subject, time);
    }
    recorder_begin_step(session->recorder);
}

bool intake_take_sample(void *context, const struct sample_record *sample)
{
    struct session *session = context;
    advance_to(session, sample->time);
    /* A launched process is held at its exit, so it need not be opened until it has a sample. */
    if (session->options.launch)
        roster_join_sampled(session, sample);
    struct subject *subject = session_find(session, (pid_t)sample->pid);
    if (subject && sample->state == THREAD_RUNNING &&
        attachment_has_caused(&subject->attachment, (pid_t)sample->tid, sample->time))
        return true;
    if (subject || session->options.launch) {
        const uint32_t index = subject ? subject->index : COUNTER_NO_SUBJECT;
        begin_count(session, subject, sample->time);
        counter_add_sample(&session->counter, index, subject ? subject->model : NULL, sample, sample->stack);
        recorder_sample(session->recorder, subject ? subject->recording.subject : COUNTER_NO_SUBJECT, sample);
    }
    if (subject && subject->model->methods.last_unsettled_time == sample->time)
        session->hurry_until = sample->time + HURRY_AFTER_UNSETTLED;
    return session->known_until < session->drain_deadline && !session_has_surged(session);
}

static void take_allocation(void *context, void *owner, const struct allocation *allocation)
{
    struct session *session = context;
    struct subject *subject = owner;
    advance_to(session, allocation->time);
    begin_count(session, subject, allocation->time);
    counter_add_allocation(&session->counter, subject->index, subject->model, allocation);
    recorder_allocation(&subject->recording, allocation);
}

/* These loops count, as a process may join while they run, and the array move. */
static void take_events(struct session *session)
{
    session->has_backlog = false;
    for (size_t i = 0; i < session->subjects.count; i++) {
        struct subject *subject = session->subjects.items[i];
        struct allocations *allocations = &subject->allocations;
        allocations->receiver = (struct allocation_receiver){take_allocation, session, subject};
        if (subject->model->runtime_module && allocations_try_start(allocations, subject->model->runtime.file.version))
            (void)session_poll_on(session, allocations->stream.events.fd, EPOLLIN, NULL);
        session->has_backlog |= event_stream_advance(&allocations->stream);
    }
}

void intake_finish_events(struct session *session)
{
    ARRAY_FOREACH(subject, &session->subjects)
        event_stream_stop(&(*subject)->allocations.stream);
    for (size_t i = 0; i < session->subjects.count; i++)
        (void)event_stream_finish(&session->subjects.items[i]->allocations.stream, -1);
}

void intake_drain(struct session *session)
{
    catch_up(session);
    /* A sample makes its subject read its names. Reading between samples too narrows down when each was written. */
    const uint64_t pause = PERIODS_BETWEEN_READS * (SECONDS(1) / session->options.hz);
    ARRAY_FOREACH(subject, &session->subjects)
        if (!session_has_surged(session))
            subject_read_names(*subject, session->known_until - MIN(pause, session->known_until));
    session->drain_deadline = session->known_until + MAX_DRAIN;
    if (sampler_drain(session->sampler)) {
        apply_task_events(session, session->known_until);
        session->drained_until = session->known_until;
    }
    if (session->options.event == EVENT_ALLOC)
        take_events(session);

    const uint64_t newly_lost = sampler_lost(session->sampler) - session->lost_in_ring;
    session->lost_in_ring += newly_lost;
    session->counter.counts.lost += newly_lost;
    recorder_lost(session->recorder, newly_lost);
    recorder_flush(session->recorder);
}

static void take_repeats(void *context, struct cursor repeats)
{
    struct session *session = context;
    session->repeats_in_pass += counter_repeat_waits(&session->counter, repeats);
    recorder_repeats(session->recorder, repeats);
    session->drain_deadline = UINT64_MAX; /* the next pass may repeat what is in the ring now */
    (void)sampler_drain(session->sampler);
}

void intake_take_waits(struct session *session)
{
    const uint64_t period = SECONDS(1) / session->options.hz;
    const uint32_t periods = (uint32_t)((clock_now() - session->waits_until) / period);
    session->waits_until += periods * period;
    session->repeats_in_pass = 0;
    for (size_t i = 0; i < session->subjects.count && periods > 0; i++)
        if (session->subjects.items[i]->threads_fd >= 0)
            sampler_pass_threads(session->sampler, session->subjects.items[i]->threads_fd, periods, take_repeats,
                                 session);
    const uint32_t stride =
        1 + (session->options.may_thin_waits ? session->repeats_in_pass / MAX_VISITS_PER_PERIOD : 0);
    session->widest_stride = MAX(session->widest_stride, stride);
    session->next_waits = session->waits_until + stride * period;
}
