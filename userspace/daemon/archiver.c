#include "userspace/daemon/archiver.h"

#include <malloc.h>

#include "base/clock.h"
#include "userspace/support/message.h"

#define METRICS_FILE "dnprof.prom"
#define RETRY_INTERVAL SECONDS(5)
#define PRUNE_PAUSE_PER_WINDOW MILLISECONDS(30)
#define STEP_PROBATION SECONDS(86400)
#define MAX_PRUNE_PAUSE SECONDS(300)

static bool take_oldest(struct archiver *archiver, struct profile *ret_window)
{
    (void)pthread_mutex_lock(&archiver->lock);
    const bool has_one = archiver->gap.end || archiver->waiting_count > 0;
    if (archiver->gap.end) {
        *ret_window = archiver->gap;
        archiver->gap = (struct profile){0};
    } else if (has_one) {
        *ret_window = archiver->waiting[0];
        memmove(archiver->waiting, archiver->waiting + 1, --archiver->waiting_count * sizeof(*archiver->waiting));
    }
    (void)pthread_mutex_unlock(&archiver->lock);
    return has_one;
}

static void drop(struct archiver *archiver, struct profile *window)
{
    struct profile *gap = &archiver->gap;
    profile_cover(gap, window->start, window->end, 0);
    gap->quality.lost += window->quality.lost;
    gap->quality.dropped += window->quality.dropped + profile_count_samples(window);
    archiver->counters->values[COUNTER_WINDOWS_DROPPED] += window->samples.count > 0;
    profile_done(window);
}

static void enqueue(struct archiver *archiver, struct profile *window, bool is_oldest)
{
    (void)pthread_mutex_lock(&archiver->lock);
    struct profile *waiting = archiver->waiting;
    if (archiver->waiting_count == ARCHIVER_MAX_WAITING && !is_oldest) {
        drop(archiver, &waiting[0]);
        memmove(waiting, waiting + 1, --archiver->waiting_count * sizeof(*waiting));
    }
    if (is_oldest && (archiver->waiting_count == ARCHIVER_MAX_WAITING || window->samples.count == 0)) {
        drop(archiver, window);
    } else {
        const size_t place = is_oldest ? 0 : archiver->waiting_count;
        memmove(waiting + place + 1, waiting + place, (archiver->waiting_count++ - place) * sizeof(*waiting));
        waiting[place] = *window;
        *window = (struct profile){0};
    }
    (void)pthread_mutex_unlock(&archiver->lock);
}

/* A serial must not come twice, whatever the folder already has. */
static int pass_serials(struct archiver *archiver)
{
    AUTO(store_listing_done) struct store_listing listing = {0};
    const int result = store_list(archiver->store, 0, UINT64_MAX, &listing);
    ARRAY_FOREACH(window, &listing.windows)
        archiver->next_serial = MAX(archiver->next_serial, window->serial + 1);
    return result;
}

static int write_window(struct archiver *archiver, struct profile *window, struct text *why)
{
    int result = store_renew(archiver->store, archiver->config->store, why);
    if (result < 0)
        return result;
    if (result > 0) {
        message("the store %s has been removed or replaced: writing goes on in the new one", archiver->config->store);
        result = pass_serials(archiver);
    }
    if (result == 0)
        result = store_put_window(archiver->store, &archiver->next_serial, window);
    return result < 0 ? EXPLAIN(why, result, "%s", strerror(-result)) : 0;
}

static void write_waiting(struct archiver *archiver)
{
    for (struct profile window; take_oldest(archiver, &window); profile_done(&window)) {
        AUTO_TEXT struct text why = {0};
        const int result = write_window(archiver, &window, &why);
        if (result < 0 && !archiver->is_store_failing)
            message_at(LOG_ERR, "cannot write to the store %s: %s; the last %d windows wait in memory",
                       archiver->config->store, text_string(&why), ARCHIVER_MAX_WAITING);
        if (result == 0 && archiver->is_store_failing)
            message("writing to the store works again");
        archiver->is_store_failing = result < 0;
        if (result < 0) {
            enqueue(archiver, &window, true);
            return;
        }
        archiver->counters->values[COUNTER_WINDOWS_WRITTEN] += window.samples.count > 0;
        pushers_wake(&archiver->pushers);
    }
}

/* A clock that has stepped forward by mistake must not empty the store, so a step counts only once it has lasted. */
static uint64_t trusted_wall_time(struct archiver *archiver, uint64_t now)
{
    const uint64_t offset = clock_wall_offset();
    if (!archiver->trusted_at || (int64_t)(offset - archiver->trusted_wall_offset) < (int64_t)SECONDS(1) ||
        now - archiver->trusted_at > STEP_PROBATION) {
        archiver->trusted_wall_offset = offset;
        archiver->trusted_at = now;
    }
    return now + archiver->trusted_wall_offset;
}

/* Pruning looks at every file, so the fuller the store, the less often it is done. */
static void prune(struct archiver *archiver, bool is_last)
{
    const uint64_t started = clock_now();
    if (started < archiver->next_prune && !is_last)
        return;
    const uint64_t now = trusted_wall_time(archiver, started);
    const size_t count =
        store_prune(archiver->store, now - MIN(now, archiver->config->max_age), archiver->config->max_bytes);
    archiver->next_prune = started + MIN(count * PRUNE_PAUSE_PER_WINDOW, MAX_PRUNE_PAUSE);
}

static void write_metrics(struct archiver *archiver)
{
    const struct config *config = archiver->config;
    AUTO_TEXT struct text path = {0};
    if (config->metrics_file)
        text_add(&path, config->metrics_file);
    else
        text_printf(&path, "%s/" METRICS_FILE, config->store);
    AUTO_TEXT struct text why = {0};
    const int result = health_write_metrics(archiver->counters, text_string(&path), &why);
    if (result < 0 && !archiver->is_metrics_failing && config->metrics_file)
        warning("cannot write the metrics to %s: %s", config->metrics_file, text_string(&why));
    archiver->is_metrics_failing = result < 0;
}

static void *run(void *context)
{
    struct archiver *archiver = context;
    for (bool is_last = false;;) {
        write_waiting(archiver);
        prune(archiver, is_last);
        (void)malloc_trim(0);
        write_metrics(archiver);
        if (is_last)
            return NULL;
        is_last = !worker_wait(&archiver->worker,
                               archiver->is_store_failing ? clock_now() + RETRY_INTERVAL : WORKER_NO_DEADLINE);
    }
}

int archiver_start(struct archiver *archiver, const struct config *config, const struct store *store,
                   struct counters *counters)
{
    archiver->config = config;
    archiver->store = store;
    archiver->counters = counters;
    archiver->next_prune = 0;

    /* The store may have been pruned empty, and a serial that counts as pushed must not come again. */
    archiver->next_serial = pushers_first_free_serial(store);
    int result = pass_serials(archiver);
    if (result == 0)
        result = pushers_start(&archiver->pushers, config, store, counters);
    return result < 0 ? result : worker_start(&archiver->worker, "dnprof-store", run, archiver);
}

void archiver_submit(struct archiver *archiver, struct profile *window)
{
    if (window->samples.count > 0 || window->quality.lost > 0)
        enqueue(archiver, window, false);
    profile_done(window);
    worker_wake(&archiver->worker);
}

/* The pushers go last, as the other thread wakes them. */
bool archiver_try_stop(struct archiver *archiver)
{
    return worker_try_stop(&archiver->worker) && pushers_try_stop(&archiver->pushers);
}

void archiver_done(struct archiver *archiver)
{
    worker_stop(&archiver->worker);
    pushers_stop(&archiver->pushers);
    while (archiver->waiting_count > 0)
        profile_done(&archiver->waiting[--archiver->waiting_count]);
}
