#include "userspace/daemon/merger.h"

#include <malloc.h>

#include "base/clock.h"
#include "userspace/support/message.h"

/* So that a store with days of windows to catch up on takes only a part of a core. */
#define PAUSE_PER_WORK 3
/* Looking for work lists every file, so it is not done for each of many short windows. */
#define PAUSE_PER_LOOK 2000

/* Gives whether there may be more to do at once. */
static bool merge_once(struct merger *merger)
{
    AUTO_TEXT struct text why = {0};
    const int result = merge_plan_step(&merger->plan, clock_read(CLOCK_REALTIME), merger->end_serial, &why);
    if (result == 0 || result == -ECANCELED || result == -ENOENT)
        return false;
    if (result < 0 && !merger->is_failing)
        warning("%s", text_string(&why));
    merger->is_failing = result < 0;
    merger->counters->values[COUNTER_MERGES] += result > 0;
    (void)malloc_trim(0);
    return result > 0 || result == -EBADMSG;
}

static void *run(void *context)
{
    struct merger *merger = context;
    merger->plan.cancel_fd = merger->worker.stop_fd;
    for (bool goes_on = worker_wait(&merger->worker, WORKER_NO_DEADLINE); goes_on;) {
        const uint64_t used_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
        const bool has_more = merge_once(merger);
        const uint64_t used = clock_read(CLOCK_THREAD_CPUTIME_ID) - used_before;
        goes_on =
            worker_pause(&merger->worker, MIN(used * (has_more ? PAUSE_PER_WORK : PAUSE_PER_LOOK), SECONDS(120))) &&
            (has_more || worker_wait(&merger->worker, WORKER_NO_DEADLINE));
    }
    merge_plan_done(&merger->plan);
    return NULL;
}

int merger_start(struct merger *merger, const struct config *config, const struct store *store,
                 struct counters *counters)
{
    *merger = (struct merger){.plan = {store, config->window, .max_bytes = config->max_bytes}, .counters = counters};
    return worker_start(&merger->worker, "dnprof-merge", run, merger);
}

void merger_wake(struct merger *merger, uint64_t end_serial)
{
    merger->end_serial = end_serial;
    worker_wake(&merger->worker);
}
