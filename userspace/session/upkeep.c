#include "userspace/session/upkeep.h"

#include <malloc.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/session/report.h"

/* A profile waits longer than the daemon, as a frame that is named early misses the symbols that are downloaded. */
#define MAX_ENDED_IN_DAEMON 8
#define MAX_ENDED_IN_PROFILE 100
#define NEW_FILES_BETWEEN_LOOKS 64
#define PAUSE_PER_CALM 4
#define MAX_PAUSE_BETWEEN_LOOKS SECONDS(600)
#define MAX_UNMAPPED_FILES 32
#define RETRY_INTERVAL SECONDS(1)
#define SUM_INTERVAL SECONDS(1)
#define SUM_INTERVAL_WITH_ROOM SECONDS(5)
#define GROWTH_BEFORE_SUM MIB
#define MIN_GROWTH_BEFORE_SWEEP (3 * MIB)
/* A runtime sends its allocation events some time after they have happened. */
#define MAX_EVENT_DELAY MILLISECONDS(500)

void upkeep_set_budget(struct upkeep *upkeep, uint64_t bytes)
{
    upkeep->budget = bytes;
    /* One file, perf map or set of methods may take a quarter of the budget. */
    allowance_set_limit(bytes ? bytes / 4 : ALLOWANCE_DEFAULT_LIMIT);
    /* Or the symbols of any number of files would be read at the end of a window, with no check in between. */
    upkeep->roster->modules.names_at_once = bytes > 0;
}

/* No sample from before this time is still to come. */
static uint64_t settled_time(const struct upkeep *upkeep)
{
    return upkeep->intake->sources->has_backlog
               ? 0
               : upkeep->intake->drained_until - MIN(upkeep->intake->drained_until, MAX_EVENT_DELAY);
}

static void trim_models(struct upkeep *upkeep)
{
    if (intake_name_samples(upkeep->intake) < 0)
        upkeep->error = -ENOMEM;
    ARRAY_FOREACH(slot, &upkeep->roster->subjects) {
        struct subject *subject = *slot;
        if (subject->state != SUBJECT_SAMPLED)
            continue;
        process_model_drop_unmapped(subject->model, settled_time(upkeep));
        subject->files_at_last_look = MIN(subject->files_at_last_look, subject->model->modules.count);
        /* A replay would keep the methods, and so would read other memory than the capture holds. */
        if (!upkeep->roster->recorder)
            process_model_trim(subject->model);
    }
}

static void forget_dead(struct upkeep *upkeep)
{
    trim_models(upkeep);
    roster_forget_ended(upkeep->roster);
    if (upkeep->forget_at <= settled_time(upkeep))
        upkeep->forget_at = 0;
}

/* To list a service's mappings takes milliseconds, and one that has long mapped nothing new seldom unmaps. */
static bool is_due_for_look(const struct subject *subject, uint64_t now)
{
    const uint64_t calm = subject->last_look_at - MIN(subject->last_file_at, subject->last_look_at);
    return now - subject->last_look_at >= MIN(PAUSE_PER_CALM * calm, MAX_PAUSE_BETWEEN_LOOKS);
}

void upkeep_end_window(struct upkeep *upkeep)
{
    forget_dead(upkeep);
    ARRAY_FOREACH(subject, &upkeep->roster->subjects)
        if ((*subject)->state == SUBJECT_SAMPLED && is_due_for_look(*subject, clock_now()))
            (void)subject_look_for_unmapped(*subject);
}

static bool is_short_of_descriptors(const struct upkeep *upkeep)
{
    ARRAY_FOREACH(subject, &upkeep->roster->subjects)
        if ((*subject)->state == SUBJECT_SAMPLED && (*subject)->model->lacks_descriptors)
            return true;
    return upkeep->roster->is_blind || roster_count_skipped(upkeep->roster, SKIPPED_FOR_DESCRIPTORS) > 0;
}

static void watch_files(struct upkeep *upkeep, struct subject *subject, bool is_short)
{
    struct process_model *model = subject->model;
    if (is_short || model->modules.count >= subject->files_at_last_look + NEW_FILES_BETWEEN_LOOKS) {
        const size_t unmapped = subject_look_for_unmapped(subject);
        if (unmapped > (is_short ? 0 : MAX_UNMAPPED_FILES) && !upkeep->forget_at)
            upkeep->forget_at = clock_now();
    }
    if (is_short && model->lacks_descriptors &&
        io_has_spare_descriptors(upkeep->roster->modules.reserved_descriptors + 1)) {
        model->lacks_descriptors = false;
        subject_read_mappings(subject);
    }
}

void upkeep_advance(struct upkeep *upkeep)
{
    const bool is_time_to_retry = clock_now() >= upkeep->next_retry;
    const bool is_short = is_time_to_retry && is_short_of_descriptors(upkeep);
    const size_t ended = upkeep->roster->subjects.count - roster_count_sampled(upkeep->roster);
    const size_t max_ended = upkeep->is_daemon ? MAX_ENDED_IN_DAEMON : MAX_ENDED_IN_PROFILE;
    if (ended > (is_short ? 0 : max_ended) || (upkeep->forget_at && upkeep->forget_at <= settled_time(upkeep)))
        forget_dead(upkeep);

    roster_reserve_descriptors(upkeep->roster);
    ARRAY_FOREACH(subject, &upkeep->roster->subjects)
        if ((*subject)->state == SUBJECT_SAMPLED)
            watch_files(upkeep, *subject, is_short);
    if (is_time_to_retry) {
        upkeep->next_retry = clock_now() + RETRY_INTERVAL;
        roster_retry_skipped(upkeep->roster);
    }
}

/* An ended process needs its environment a moment longer, to find its socket. Nobody else is to pay for that. */
static uint64_t own_bytes(const struct subject *subject)
{
    return process_model_bytes(subject->model) +
           (subject->sampled.awaits ? await_model_bytes(subject->sampled.awaits) : 0) +
           (subject->state == SUBJECT_SAMPLED ? subject->process.environment.length : 0);
}

static uint64_t total_bytes(const struct upkeep *upkeep)
{
    uint64_t bytes = 0;
    ARRAY_FOREACH(subject, &upkeep->roster->subjects)
        bytes += own_bytes(*subject);
    ARRAY_FOREACH(module, &upkeep->roster->modules.modules)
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

static struct subject *find_costliest(const struct upkeep *upkeep)
{
    struct subject *costliest = NULL;
    uint64_t highest = 0;
    ARRAY_FOREACH(subject, &upkeep->roster->subjects) {
        const uint64_t bytes = (*subject)->state == SUBJECT_SAMPLED ? cost(*subject) : 0;
        if (bytes > highest) {
            highest = bytes;
            costliest = *subject;
        }
    }
    return costliest;
}

/* An ended subject stays until its runtime has answered, which a hostile one can put off. Its memory need not. */
static void empty_ended(const struct upkeep *upkeep)
{
    ARRAY_FOREACH(subject, &upkeep->roster->subjects)
        if ((*subject)->state != SUBJECT_SAMPLED)
            process_model_clear((*subject)->model);
}

static void let_go(struct upkeep *upkeep, struct subject *subject)
{
    report_over_budget(subject, upkeep->budget, cost(subject));
    upkeep->let_go_count++;
    roster_skip(upkeep->roster, &subject->process, SKIPPED_FOR_MEMORY);
    roster_end(upkeep->roster, subject, SUBJECT_RELEASED);
}

static void count_lost_names(struct upkeep *upkeep, struct subject *subject)
{
    const char *source = process_model_refused_source(subject->model);
    upkeep->lost_names_count += source && report_lost_names(subject, source, upkeep->budget > 0);
}

/* The pages that are in use are read again after each sweep, so the more there is, the more growth it waits for. */
static void sweep_if_grown(struct upkeep *upkeep)
{
    const uint64_t least = MIN(upkeep->least_since_sweep, allowance_total());
    const bool has_grown = allowance_total() - least >= MAX(MIN_GROWTH_BEFORE_SWEEP, least / 8);
    if (has_grown)
        module_cache_sweep(&upkeep->roster->modules);
    upkeep->least_since_sweep = has_grown ? allowance_total() : least;
}

void upkeep_limit_memory(struct upkeep *upkeep)
{
    const uint64_t budget = upkeep->budget;
    const uint64_t now = clock_now();
    /* The sum visits every process and file. What no allowance pays for grows too slowly to need it at each step. */
    if (now < upkeep->next_sum && allowance_total() < upkeep->roster->memory_at_last_sum + GROWTH_BEFORE_SUM)
        return;
    ARRAY_FOREACH(subject, &upkeep->roster->subjects)
        count_lost_names(upkeep, *subject);
    if (upkeep->is_daemon)
        sweep_if_grown(upkeep);
    upkeep->budgeted_bytes = budget ? total_bytes(upkeep) : 0;
    if (upkeep->budgeted_bytes > budget) {
        trim_models(upkeep);
        /* Some room is made, or the very next sample would start all this again. */
        for (struct subject *subject;; let_go(upkeep, subject)) {
            empty_ended(upkeep);
            upkeep->budgeted_bytes = total_bytes(upkeep);
            if (upkeep->budgeted_bytes <= budget - budget / 8 || !(subject = find_costliest(upkeep)))
                break;
        }
        (void)malloc_trim(0);
    }
    upkeep->roster->memory_at_last_sum = allowance_total();
    upkeep->next_sum = now + (upkeep->budgeted_bytes < budget / 4 ? SUM_INTERVAL_WITH_ROOM : SUM_INTERVAL);
}
