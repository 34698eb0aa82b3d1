/* Elapsed time: the timers find the threads that are on a CPU, and once a period a pass over each process's threads
 * finds the others. */
#include <inttypes.h>

#include "base/clock.h"
#include "userspace/sources/source.h"

/* A visit costs the kernel over a microsecond, in cache misses, even if the thread has not run. */
#define MAX_VISITS_PER_PERIOD 200

struct passes {
    struct source_run *run;
    uint64_t periods_counted;
    uint32_t repeats;       /* in the pass that is under way */
    uint32_t widest_stride; /* in periods, between two passes */
};

struct threads {
    int fd; /* the sampler's way to them, or -1 */
};

static int open_threads(struct source_process *process, void *state)
{
    struct threads *threads = state;
    const struct live_process *live = process->diagnostics->process;
    threads->fd = live->pid_fd < 0 ? -1 : sampler_open_threads(process->run->sampler, live->pid);
    return live->pid_fd < 0 ? 0 : MIN(threads->fd, 0);
}

static void close_threads(void *state)
{
    close_fd(&((struct threads *)state)->fd);
}

/* A thread that has not run since the last pass is only named here. The others have their stacks in the ring. */
static void take_repeats(void *context, struct cursor repeats)
{
    struct passes *passes = context;
    struct source_run *run = passes->run;
    struct sample sample = {.form = SAMPLE_REPEATED, .kinds = EVENT_BIT(EVENT_WALL), .time = clock_now()};
    while (repeats.left >= sizeof(struct repeat_record)) {
        sample.tid = (pid_t)cursor_u32(&repeats);
        sample.count = cursor_u32(&repeats);
        if (sample.count == 0) /* padding */
            continue;
        passes->repeats++;
        (void)run->sink.take(run->sink.context, NULL, &sample);
    }
    (void)run->drain_ring(run, true); /* the next pass may repeat what is in the ring now */
}

static uint64_t pass_threads(struct source_run *run, void *state)
{
    struct passes *passes = state;
    const uint64_t period = SECONDS(1) / run->hz;
    const uint32_t periods = (uint32_t)((clock_now() - run->started_at) / period - passes->periods_counted);
    passes->run = run;
    passes->periods_counted += periods;
    passes->repeats = 0;
    for (size_t i = 0; i < run->processes.count && periods > 0; i++) {
        const struct threads *threads = run->processes.items[i]->states[EVENT_WALL];
        if (threads && threads->fd >= 0)
            sampler_pass_threads(run->sampler, threads->fd, periods, take_repeats, passes);
    }
    const uint32_t stride = 1 + (run->has_default_rate ? passes->repeats / MAX_VISITS_PER_PERIOD : 0);
    passes->widest_stride = MAX(passes->widest_stride, stride);
    return run->started_at + (passes->periods_counted + stride) * period;
}

static void describe(const void *state, struct text *lines)
{
    const struct passes *passes = state;
    if (passes->widest_stride > 1)
        text_printf(lines,
                    "so many threads wait that each look at them counts for up to %" PRIu32
                    " samples; --hz looks every time\n",
                    passes->widest_stride);
}

const struct source wall_source = {
    .noun = "samples",
    .activities = ACTIVITY_BIT(THREAD_RUNNING) | ACTIVITY_BIT(THREAD_QUEUED) | ACTIVITY_BIT(THREAD_BLOCKED),
    .state_bytes = sizeof(struct passes),
    .process_state_bytes = sizeof(struct threads),
    .begin_process = open_threads,
    .end_process = close_threads,
    .poll = pass_threads,
    .describe = describe,
};
