/* Where pending requests and tasks spend their time. A round looks at each process's heap in turn, and what a look has
 * found counts until the next look at that process. */
#include <inttypes.h>

#include "base/clock.h"
#include "userspace/awaits/pending.h"
#include "userspace/sources/source.h"

#define SHORTEST_ROUND MILLISECONDS(50) /* on average */
#define LONGEST_SLICE MILLISECONDS(20)  /* after which the loop sees to its other work */
#define LEARNING_INTERVAL MILLISECONDS(250)
#define TIME_PER_WORK 11 /* which keeps a session under a tenth of a core */

struct rounds {
    size_t next_process;
    uint64_t started_at, work; /* of the round that is under way */
};

struct looks {
    struct pending_look look;
    bool has_result; /* that has not been counted yet */
    uint64_t count, disturbed_count, first_time, counted_until;
    uint64_t next_learning;
    uint64_t heap_bytes, swapped_bytes;
    bool has_overflowed;
};

struct counting {
    struct source_process *process;
    uint64_t duration;
};

static void count_chain(void *context, const struct sample *chain)
{
    const struct counting *counting = context;
    struct sample sample = *chain;
    sample.kinds = EVENT_BIT(EVENT_AWAIT);
    sample.amount = counting->duration;
    if (counting->process->is_sampled) /* taking a sample may show that it has run another program */
        source_emit(counting->process, &sample);
}

static void count_result(struct source_process *process, struct looks *looks)
{
    if (!looks->has_result)
        return;
    looks->has_result = false;
    const uint64_t since = MAX(looks->counted_until, process->run->started_at);
    looks->counted_until = clock_now();
    pending_look_visit(&looks->look, count_chain, &(struct counting){process, looks->counted_until - since});
}

/* Gives whether it is done with that process for this round. */
static bool look_at(struct source_process *process, uint64_t deadline)
{
    struct looks *looks = process->states[EVENT_AWAIT];
    count_result(process, looks);
    struct await_model *awaits = process->awaits;
    if (!awaits || !process->is_sampled)
        return true;
    /* No sample tells of a box whose type is new. */
    if (!looks->look.is_under_way && (clock_now() >= looks->next_learning || looks->count == 0)) {
        if (await_model_learn(awaits, deadline))
            return false;
        looks->next_learning = clock_now() + LEARNING_INTERVAL;
    }
    const int result = pending_look_run(&looks->look, awaits, deadline);
    if (result < 0)
        looks->counted_until = clock_now();
    if (result != 0)
        return result < 0;
    looks->has_result = true;
    looks->first_time = looks->count++ == 0 ? looks->look.time : looks->first_time;
    looks->heap_bytes = MAX(looks->heap_bytes, looks->look.read_bytes);
    looks->swapped_bytes = MAX(looks->swapped_bytes, looks->look.swapped_bytes);
    looks->disturbed_count += looks->look.was_disturbed;
    looks->has_overflowed |= looks->look.has_overflowed;
    return true;
}

static uint64_t look_around(struct source_run *run, void *state)
{
    struct rounds *rounds = state;
    const uint64_t now = clock_now();
    if (run->is_ending) {
        for (size_t i = 0; i < run->processes.count; i++)
            count_result(run->processes.items[i], run->processes.items[i]->states[EVENT_AWAIT]);
        return UINT64_MAX;
    }
    const uint64_t work_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    rounds->started_at = rounds->started_at ? rounds->started_at : now;
    while (rounds->next_process < run->processes.count && clock_now() < now + LONGEST_SLICE &&
           look_at(run->processes.items[rounds->next_process], now + LONGEST_SLICE))
        rounds->next_process++;
    rounds->work += clock_read(CLOCK_THREAD_CPUTIME_ID) - work_before;
    if (rounds->next_process < run->processes.count) {
        const struct looks *looks = run->processes.items[rounds->next_process]->states[EVENT_AWAIT];
        return looks->look.is_held_up ? clock_now() + PENDING_PAUSE : 0;
    }
    /* A fixed rhythm could keep step with the process's own. */
    const uint64_t shortest = SHORTEST_ROUND / 2 + hash_mix(now) % SHORTEST_ROUND;
    const uint64_t next = rounds->started_at + MAX(shortest, TIME_PER_WORK * rounds->work);
    *rounds = (struct rounds){0};
    return next;
}

static void describe_process(const struct source_process *process, const void *state, struct text *lines)
{
    const struct looks *looks = state;
    (void)process;
    if (looks->count > 0)
        text_printf(lines, "looked for pending awaits %" PRIu64 " time%s, every %.0f ms, in %.0f MB of heap\n",
                    looks->count, looks->count == 1 ? "" : "s",
                    1000 * clock_in_seconds(MAX(looks->counted_until, looks->first_time) - looks->first_time) /
                        (double)looks->count,
                    (double)looks->heap_bytes / MIB);
    else if (looks->look.is_under_way)
        text_add(lines, "the first look for pending awaits did not get through the heap: give more --seconds\n");
    if (looks->disturbed_count > 0)
        text_printf(lines, "%" PRIu64 " of those looks left out chains while the collector was moving objects\n",
                    looks->disturbed_count);
    if (looks->swapped_bytes > 0)
        text_printf(lines, "%.1f MB of its heap are swapped out, and were not looked at\n",
                    (double)looks->swapped_bytes / MIB);
    if (looks->has_overflowed)
        text_add(lines, "it has too many pending awaits, and only some are counted\n");
}

static int begin_process(struct source_process *process, void *state)
{
    (void)process;
    ((struct looks *)state)->counted_until = clock_now();
    return 0;
}

static void free_process(void *state)
{
    pending_look_done(&((struct looks *)state)->look);
}

const struct source await_source = {
    .noun = "pending awaits",
    .needs_awaits = true,
    .state_bytes = sizeof(struct rounds),
    .process_state_bytes = sizeof(struct looks),
    .begin_process = begin_process,
    .free_process = free_process,
    .poll = look_around,
    .describe_process = describe_process,
};
