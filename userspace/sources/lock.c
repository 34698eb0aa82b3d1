/* Time that threads are blocked on locks: once a period, a look at each process finds the waiters and the holders. */
#include "userspace/sources/lock.h"

#include <inttypes.h>

#include "base/clock.h"

/* As for elapsed time: each thread costs the kernel over a microsecond in each pass. */
#define MAX_VISITS_PER_PERIOD 200
#define MAX_POSTPONED MILLISECONDS(250)

struct looks {
    uint64_t periods_counted;
    uint64_t widest_stride; /* in periods, between two looks */
};

struct waiters {
    struct thread_look look;
    uint64_t postponed_periods;
    uint64_t samples, samples_without_holder, samples_of_free_lock;
};

struct thread_look *lock_source_look(const struct source_process *process)
{
    return &((struct waiters *)process->states[EVENT_LOCK])->look;
}

static int begin_process(struct source_process *process, void *state)
{
    return thread_look_init(&((struct waiters *)state)->look, process);
}

static void end_process(void *state)
{
    thread_look_close(&((struct waiters *)state)->look);
}

static void free_process(void *state)
{
    thread_look_done(&((struct waiters *)state)->look);
}

static void take_look(struct source_run *run, struct sample *sample)
{
    const struct source_process *process = source_find_sampled(run, sample->pid);
    if (process && process->states[EVENT_LOCK])
        thread_look_take(lock_source_look(process), sample);
}

static void count_waiters(const struct source_process *process, struct waiters *waiters, uint64_t periods)
{
    ARRAY_FOREACH(thread, &waiters->look.threads) {
        const struct kept_stack *kept = thread->is_waiting ? thread_look_stack(&waiters->look, thread->copy) : NULL;
        if (!kept)
            continue;
        waiters->samples += periods;
        waiters->samples_without_holder += thread->lock ? 0 : periods;
        waiters->samples_of_free_lock += thread->finds_lock_free ? periods : 0;
        source_emit(process, &(struct sample){.form = SAMPLE_JOINED,
                                              .kinds = EVENT_BIT(EVENT_LOCK),
                                              .time = waiters->look.started_at,
                                              .pid = process->diagnostics->process->pid,
                                              .tid = (pid_t)thread->report.tid,
                                              .thread_name = text_string(&kept->thread_name),
                                              .count = periods,
                                              .amount = periods * (SECONDS(1) / process->run->hz),
                                              .waiter = thread->copy.number,
                                              .holder = thread->lock ? thread->lock->copy.number : 0});
    }
}

/* No lock changes hands while the collector moves objects, so the first look after that can stand for the time. */
static void look_at(const struct source_process *process, struct waiters *waiters, uint64_t periods)
{
    thread_look_run(&waiters->look, false);
    const bool may_postpone = !process->run->is_ending && periods * (SECONDS(1) / process->run->hz) < MAX_POSTPONED;
    waiters->postponed_periods = waiters->look.has_met_moving_lock && may_postpone ? periods : 0;
    if (waiters->postponed_periods == 0)
        count_waiters(process, waiters, periods);
}

static uint64_t look_at_processes(struct source_run *run, void *state)
{
    struct looks *looks = state;
    const uint64_t period = SECONDS(1) / run->hz;
    const uint64_t periods = (clock_now() - run->started_at) / period - looks->periods_counted;
    uint64_t visits = 0;
    looks->periods_counted += periods;
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct source_process *process = run->processes.items[i];
        struct waiters *waiters = process->states[EVENT_LOCK];
        if (!waiters || !process->is_sampled || !process_model_runtime(process->model))
            continue;
        if (periods == 0 && !(run->is_ending && waiters->postponed_periods > 0))
            continue;
        look_at(process, waiters, periods + waiters->postponed_periods);
        visits += waiters->look.thread_count;
    }
    const uint64_t stride = 1 + (run->has_default_rate ? visits / MAX_VISITS_PER_PERIOD : 0);
    looks->widest_stride = MAX(looks->widest_stride, stride);
    return run->started_at + (looks->periods_counted + stride) * period;
}

static void describe(const void *state, struct text *lines)
{
    const struct looks *looks = state;
    if (looks->widest_stride > 1)
        text_printf(lines,
                    "there are so many threads that each look for locks counts for up to %" PRIu64
                    " samples; --hz looks every time\n",
                    looks->widest_stride);
}

static void describe_process(const struct source_process *process, const void *state, struct text *lines)
{
    const struct waiters *waiters = state;
    thread_look_describe_gaps(&waiters->look, lines);
    if (waiters->samples == 0 && process_model_runtime(process->model))
        text_add(lines, "no thread was found blocked on a lock\n");
    if (waiters->samples == 0 || live_heap_obstacle(process->model))
        return;
    text_printf(lines, "the lock's holder is unknown in %" PRIu64 " of %" PRIu64 " samples",
                waiters->samples_without_holder, waiters->samples);
    if (waiters->samples_of_free_lock > 0)
        text_printf(lines, "; in %" PRIu64 " of those it was between two holders", waiters->samples_of_free_lock);
    text_add_char(lines, '\n');
}

const struct source lock_source = {
    .noun = "waits for locks",
    .state_bytes = sizeof(struct looks),
    .process_state_bytes = sizeof(struct waiters),
    .begin_process = begin_process,
    .end_process = end_process,
    .free_process = free_process,
    .poll = look_at_processes,
    .take_look = take_look,
    .describe = describe,
    .describe_process = describe_process,
};
