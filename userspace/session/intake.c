#include "userspace/session/intake.h"

#include "base/clock.h"

#define HURRY_AFTER_UNSETTLED SECONDS(3)
#define MAX_DRAIN MILLISECONDS(100)
#define PERIODS_BETWEEN_READS 10

/* Code is mapped before it runs, so after this all the mappings are at hand that earlier samples need. */
static void fetch_task_events(struct intake *intake)
{
    intake->known_until = clock_now();
    task_events_collect(intake->task_events);
}

static void advance_to(struct intake *intake, uint64_t time)
{
    if (time > intake->known_until)
        fetch_task_events(intake);
    for (const struct task_event *event; (event = task_events_next(intake->task_events, time));)
        roster_apply(intake->roster, event);
    roster_recover(intake->roster, time);
}

/* `subject` is NULL for a sample without a stack, and for one of a process that could not be opened. */
static void count(struct intake *intake, struct subject *subject, const struct sample *sample)
{
    if (subject) {
        subject->sample_count++;
        subject_read_names(subject, sample->time); /* code is listed before it runs */
    }
    recorder_begin_step(intake->recorder);
    const struct stack *stack = unwinder_run(&intake->unwinder, subject ? subject->model : NULL, sample);
    stack = kept_stacks_take(&intake->kept, subject ? subject->model : NULL, sample, stack);
    aggregator_add(&intake->aggregator, subject ? subject->index : AGGREGATOR_NO_PROCESS, sample, stack);
    recorder_sample(intake->recorder, subject ? subject->recording.subject : AGGREGATOR_NO_PROCESS, sample);
    if (subject && subject->sampled.awaits && stack && (stack->has_chain || stack->lacks_chain) &&
        !(sample->chain && sample->chain->was_heap_moving))
        await_model_note_resumed(subject->sampled.awaits, (uintptr_t)intake->unwinder.resumed, stack->has_chain);
    /* A sample in a new dynamic method goes unnamed until the method's memory has been read twice. */
    if (subject && subject->model->methods.last_unsettled_time == sample->time)
        intake->hurry_until = sample->time + HURRY_AFTER_UNSETTLED;
}

bool intake_take(void *context, void *owner, const struct sample *sample)
{
    struct intake *intake = context;
    if (sample->form == SAMPLE_REPEATED || sample->form == SAMPLE_LOST) {
        count(intake, NULL, sample);
        return true;
    }
    advance_to(intake, sample->time);
    struct subject *subject = owner ? owner : roster_find_sampled(intake->roster, sample->record);
    struct sample named = *sample;
    if (subject)
        named.thread_name = subject_name_thread(subject, sample);
    if (subject && subject->sampled.run)
        named.kinds &= subject->sampled.kinds | ~subject->sampled.run->kinds;
    if (subject ? !subject_works_for_dnprof(subject, sample) : intake->roster->options.follows_command)
        count(intake, subject, &named);
    return intake->known_until < intake->drain_deadline && !roster_has_surged(intake->roster);
}

void intake_drain(struct intake *intake)
{
    fetch_task_events(intake);
    /* A sample makes its subject read its names. Reading between samples too narrows down when each was written. */
    const uint64_t pause = PERIODS_BETWEEN_READS * (SECONDS(1) / intake->aggregator.options.hz);
    ARRAY_FOREACH(subject, &intake->roster->subjects)
        if (!roster_has_surged(intake->roster))
            subject_read_names(*subject, intake->known_until - MIN(pause, intake->known_until));
    intake->drain_deadline = intake->known_until + MAX_DRAIN;
    if (sources_drain_ring(intake->sources)) {
        advance_to(intake, intake->known_until);
        intake->drained_until = intake->known_until;
    }
    sources_drain_events(intake->sources);
    recorder_flush(intake->recorder);
}

static size_t list_labels(void *context, uint32_t index, struct label labels[AGGREGATOR_MAX_PROCESS_LABELS])
{
    const struct roster *roster = context;
    return subject_list_labels(roster->subjects.items[index], labels);
}

/* Rare or rationed events make a rate only with the time in which they were looked for, even if there were none. */
static void note_watching(struct intake *intake, struct subject *subject)
{
    struct label labels[AGGREGATOR_MAX_PROCESS_LABELS];
    const size_t count = subject_list_labels(subject, labels);
    uint64_t *unwatched = subject->sampled.rations.unwatched;
    for (enum event_kind kind = EVENT_CPU + 1; kind < COUNT_OF(subject->sampled.rations.unwatched); kind++) {
        if (subject->sampled.kinds & EVENT_BIT(kind) && !subject->has_last_note)
            aggregator_note_watching(&intake->aggregator, kind, labels, count, unwatched[kind]);
        unwatched[kind] = 0;
    }
    subject->has_last_note = subject->state != SUBJECT_SAMPLED;
}

int intake_name_samples(struct intake *intake)
{
    const uint64_t offset = clock_wall_offset();
    ARRAY_FOREACH(slot, &intake->roster->subjects) {
        struct subject *subject = *slot;
        if (intake->sources->run.is_rationed)
            note_watching(intake, subject);
        const uint64_t end = subject->state == SUBJECT_SAMPLED ? clock_now() : subject->ended_at;
        aggregator_note_process(&intake->aggregator, subject->process.pid, subject->opened_at + offset, end + offset);
    }
    const int result = aggregator_name(&intake->aggregator, list_labels, intake->roster);
    kept_stacks_done(&intake->kept);
    unwinder_forget_frames(&intake->unwinder);
    sampler_forget_waits(intake->sources->run.sampler);
    recorder_forget_frames(intake->recorder);
    return result;
}

void intake_done(struct intake *intake)
{
    aggregator_done(&intake->aggregator);
    kept_stacks_done(&intake->kept);
    unwinder_done(&intake->unwinder);
}
