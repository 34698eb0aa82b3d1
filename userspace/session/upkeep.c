#include "userspace/session/upkeep.h"

#include <malloc.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/session/roster.h"
#include "userspace/support/message.h"

/* A profile waits longer than the daemon, as a frame that is named early misses the symbols that are downloaded. */
#define MAX_ENDED_IN_DAEMON 8
#define MAX_ENDED_IN_PROFILE 100
#define NEW_FILES_BETWEEN_LOOKS 64
#define MAX_UNMAPPED_FILES 32
#define RETRY_INTERVAL SECONDS(1)
#define SUM_INTERVAL SECONDS(1)
#define GROWTH_BEFORE_SUM MIB
/* A runtime sends its allocation events some time after they have happened. */
#define MAX_EVENT_DELAY MILLISECONDS(500)

/* No sample from before this time is still to come. */
static uint64_t settled_time(const struct session *session)
{
    return session->has_backlog ? 0 : session->drained_until - MIN(session->drained_until, MAX_EVENT_DELAY);
}

static int trim_models(struct session *session)
{
    const int result = session_name_samples(session);
    ARRAY_FOREACH(slot, &session->subjects) {
        struct subject *subject = *slot;
        if (subject->state != SUBJECT_SAMPLED)
            continue;
        process_model_drop_unmapped(subject->model, settled_time(session));
        subject->files_at_last_look = MIN(subject->files_at_last_look, subject->model->modules.count);
        if (!session->recorder) /* a replay would keep the methods, and so read otherwise than the capture says */
            process_model_trim(subject->model);
    }
    return result;
}

static int forget_dead(struct session *session)
{
    const int result = trim_models(session);
    roster_forget_ended(session);
    if (session->forget_at <= settled_time(session))
        session->forget_at = 0;
    return result;
}

int upkeep_end_window(struct session *session)
{
    const int result = forget_dead(session);
    ARRAY_FOREACH(subject, &session->subjects)
        if ((*subject)->state == SUBJECT_SAMPLED)
            (void)subject_look_for_unmapped(*subject);
    return result;
}

static bool is_short_of_descriptors(const struct session *session)
{
    ARRAY_FOREACH(subject, &session->subjects)
        if ((*subject)->state == SUBJECT_SAMPLED && (*subject)->model->lacks_descriptors)
            return true;
    return session->is_blind || roster_count_skipped(session, SKIPPED_FOR_DESCRIPTORS) > 0;
}

static void watch_files(struct session *session, struct subject *subject, bool is_short)
{
    struct process_model *model = subject->model;
    if (is_short || model->modules.count >= subject->files_at_last_look + NEW_FILES_BETWEEN_LOOKS) {
        const size_t unmapped = subject_look_for_unmapped(subject);
        if (unmapped > (is_short ? 0 : MAX_UNMAPPED_FILES) && !session->forget_at)
            session->forget_at = clock_now();
    }
    if (model->lacks_descriptors && !subject->has_lacked_descriptors) {
        subject->has_lacked_descriptors = true;
        warning("pid %d: stacks through its newest files are unnamed or truncated for now: " OUT_OF_DESCRIPTORS,
                subject->process.pid);
    }
    if (is_short && model->lacks_descriptors && io_has_spare_descriptors(session->modules.reserved_descriptors + 1)) {
        model->lacks_descriptors = false;
        subject_read_mappings(subject);
    }
}

void upkeep_advance(struct session *session)
{
    const bool is_time_to_retry = clock_now() >= session->next_retry;
    const bool is_short = is_time_to_retry && is_short_of_descriptors(session);
    const size_t ended = session->subjects.count - session_count_sampled(session);
    const size_t max_ended = session->options.is_daemon ? MAX_ENDED_IN_DAEMON : MAX_ENDED_IN_PROFILE;
    if (ended > (is_short ? 0 : max_ended) || (session->forget_at && session->forget_at <= settled_time(session)))
        (void)forget_dead(session);

    roster_reserve_descriptors(session);
    ARRAY_FOREACH(subject, &session->subjects)
        if ((*subject)->state == SUBJECT_SAMPLED)
            watch_files(session, *subject, is_short);
    if (is_time_to_retry) {
        session->next_retry = clock_now() + RETRY_INTERVAL;
        roster_retry_skipped(session);
    }
}

/* An ended process needs its environment a moment longer, to find its socket. Nobody else is to pay for that. */
static uint64_t own_bytes(const struct subject *subject)
{
    return process_model_bytes(subject->model) +
           (subject->state == SUBJECT_SAMPLED ? subject->process.environment.length : 0);
}

static uint64_t total_bytes(const struct session *session)
{
    uint64_t bytes = 0;
    ARRAY_FOREACH(subject, &session->subjects)
        bytes += own_bytes(*subject);
    ARRAY_FOREACH(module, &session->modules.modules)
        bytes += module_bytes(*module);
    return bytes;
}

/* A shared file counts in full for each process. If its cost were split, a crowd could share huge files and have each
 * of its members look cheap. */
static uint64_t cost(const struct subject *subject)
{
    uint64_t bytes = own_bytes(subject);
    HASH_MAP_FOREACH(slot, &subject->model->modules)
        bytes += module_bytes(slot->pointer);
    return bytes;
}

static struct subject *find_costliest(const struct session *session)
{
    struct subject *costliest = NULL;
    uint64_t highest = 0;
    ARRAY_FOREACH(subject, &session->subjects) {
        const uint64_t bytes = (*subject)->state == SUBJECT_SAMPLED ? cost(*subject) : 0;
        if (bytes > highest) {
            highest = bytes;
            costliest = *subject;
        }
    }
    return costliest;
}

/* An ended subject stays until its runtime has answered, which a hostile one can put off. Its memory need not. */
static void empty_ended(const struct session *session)
{
    ARRAY_FOREACH(subject, &session->subjects)
        if ((*subject)->state != SUBJECT_SAMPLED)
            process_model_clear((*subject)->model);
}

static void let_go(struct session *session, struct subject *subject)
{
    warning("pid %d (%s) is no longer profiled: max-memory (%.0f MB) is reached, and it costs most, with %.0f MB",
            subject->process.pid, subject_service(subject), (double)session->options.max_memory / MIB,
            (double)cost(subject) / MIB);
    session->let_go_count++;
    roster_skip(session, &subject->process, SKIPPED_FOR_MEMORY);
    roster_end(session, subject, SUBJECT_RELEASED);
}

static void report_lost_names(struct session *session, struct subject *subject)
{
    const char *source = subject->has_lost_names ? NULL : process_model_refused_source(subject->model);
    if (!source)
        return;
    subject->has_lost_names = true;
    session->lost_names_count++;
    warning("pid %d (%s) loses the names of %s: they would take more than %s", subject->process.pid,
            subject_service(subject), source, session->options.max_memory ? "a quarter of max-memory" : "1 GB");
}

void upkeep_limit_memory(struct session *session)
{
    const uint64_t budget = session->options.max_memory;
    const uint64_t now = clock_now();
    /* The sum visits every process and file. What no allowance pays for grows too slowly to need it at each step. */
    if (now < session->next_sum && allowance_total() < session->allowances_at_upkeep + GROWTH_BEFORE_SUM)
        return;
    session->next_sum = now + SUM_INTERVAL;
    ARRAY_FOREACH(subject, &session->subjects)
        report_lost_names(session, *subject);
    session->memory_bytes = budget ? total_bytes(session) : 0;
    if (session->memory_bytes > budget) {
        (void)trim_models(session);
        /* Some room is made, or the very next sample would start all this again. */
        for (struct subject *subject;; let_go(session, subject)) {
            empty_ended(session);
            session->memory_bytes = total_bytes(session);
            if (session->memory_bytes <= budget - budget / 8 || !(subject = find_costliest(session)))
                break;
        }
        (void)malloc_trim(0);
    }
    session->allowances_at_upkeep = allowance_total();
}
