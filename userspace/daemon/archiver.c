#include "userspace/daemon/archiver.h"

#include <fcntl.h>
#include <malloc.h>

#include "base/clock.h"
#include "userspace/store/pruning.h"
#include "userspace/support/message.h"
#include "userspace/support/times.h"

#define METRICS_FILE "dnprof.prom"
#define RETRY_INTERVAL SECONDS(5)
#define PRUNE_PAUSE_PER_FILE MILLISECONDS(30)
#define STEP_PROBATION SECONDS(86400)
#define MAX_PRUNE_PAUSE SECONDS(300)

static bool has_samples(const struct bundle *window)
{
    EVENT_FOREACH(kind, window->kinds)
        if (window->profiles[kind].samples.count > 0)
            return true;
    return false;
}

static bool take_oldest(struct archiver *archiver, struct bundle *ret_window)
{
    (void)pthread_mutex_lock(&archiver->lock);
    const bool has_one = archiver->gap.kinds || archiver->waiting_count > 0;
    if (archiver->gap.kinds) {
        *ret_window = archiver->gap;
        archiver->gap = (struct bundle){0};
    } else if (has_one) {
        *ret_window = archiver->waiting[0];
        memmove(archiver->waiting, archiver->waiting + 1, --archiver->waiting_count * sizeof(*archiver->waiting));
    }
    (void)pthread_mutex_unlock(&archiver->lock);
    return has_one;
}

static void drop(struct archiver *archiver, struct bundle *window)
{
    archiver->gap.kinds |= window->kinds;
    EVENT_FOREACH(kind, window->kinds) {
        const struct profile *dropped = &window->profiles[kind];
        struct profile *gap = &archiver->gap.profiles[kind];
        gap->event = kind;
        profile_cover(gap, dropped->start, dropped->end, 0);
        gap->quality.lost += dropped->quality.lost;
        gap->quality.dropped += dropped->quality.dropped + profile_count_samples(dropped);
    }
    archiver->counters->values[COUNTER_WINDOWS_DROPPED] += has_samples(window);
    bundle_done(window);
}

static void enqueue(struct archiver *archiver, struct bundle *window, bool is_oldest)
{
    (void)pthread_mutex_lock(&archiver->lock);
    struct bundle *waiting = archiver->waiting;
    if (archiver->waiting_count == ARCHIVER_MAX_WAITING && !is_oldest) {
        drop(archiver, &waiting[0]);
        memmove(waiting, waiting + 1, --archiver->waiting_count * sizeof(*waiting));
    }
    if (is_oldest && (archiver->waiting_count == ARCHIVER_MAX_WAITING || !has_samples(window))) {
        drop(archiver, window);
    } else {
        const size_t place = is_oldest ? 0 : archiver->waiting_count;
        memmove(waiting + place + 1, waiting + place, (archiver->waiting_count++ - place) * sizeof(*waiting));
        waiting[place] = *window;
        *window = (struct bundle){0};
    }
    (void)pthread_mutex_unlock(&archiver->lock);
}

/* A serial must not come twice, whatever the folder already has. */
static int pass_serials(struct archiver *archiver)
{
    AUTO(store_listing_done) struct store_listing listing = {0};
    const int result = store_list(archiver->store, STORE_KINDS, 0, UINT64_MAX, &listing);
    ARRAY_FOREACH(file, &listing.files)
        archiver->next_serial = MAX(archiver->next_serial, file->last_serial + 1);
    return result;
}

/* The descriptor keeps its number, as the sampling loop looks at it. */
static void listen_again(const struct archiver *archiver)
{
    AUTO_CLOSE int fd = open_window_listen(archiver->store);
    if (fd >= 0 && archiver->asking_fd >= 0)
        (void)dup3(fd, archiver->asking_fd, O_CLOEXEC);
}

/* Each kind that has been written is taken out of the bundle. */
static int write_window(struct archiver *archiver, struct bundle *window, struct text *why)
{
    int result = store_renew(archiver->store, archiver->config->store, why);
    if (result < 0)
        return result;
    if (result > 0) {
        message("the store %s has been removed or replaced: writing goes on in the new one", archiver->config->store);
        listen_again(archiver);
        result = pass_serials(archiver);
    }
    EVENT_FOREACH(kind, window->kinds) {
        if (result == 0)
            result = store_put_window(archiver->store, &archiver->next_serial, &window->profiles[kind]);
        window->kinds &= result == 0 ? ~EVENT_BIT(kind) : ~0U;
    }
    return result < 0 ? EXPLAIN(why, result, "%s", strerror(-result)) : 0;
}

static void write_waiting(struct archiver *archiver)
{
    for (struct bundle window; take_oldest(archiver, &window); bundle_done(&window)) {
        AUTO_TEXT struct text why = {0};
        const bool counts = has_samples(&window);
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
        archiver->counters->values[COUNTER_WINDOWS_WRITTEN] += counts;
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
    const struct config *config = archiver->config;
    struct pruning pruning = {now - MIN(now, config->max_age), config->max_bytes,
                              .unsent_serial = pushers_first_unsent_serial(config, archiver->store)};
    pruning_run(&pruning, archiver->store);
    archiver->next_prune = started + MIN(pruning.listed_count * PRUNE_PAUSE_PER_FILE, MAX_PRUNE_PAUSE);
    archiver->counters->values[COUNTER_FILES_CUT] += pruning.cut_count;
    char time[TIME_TEXT_BYTES];
    if (pruning.cut_count > 0 && !archiver->has_cut_history)
        warning("the store has reached max-size, so its history is shorter than max-age, and now starts at %s: raise "
                "max-size, or lower hz",
                times_format(pruning.cut_until, time));
    archiver->has_cut_history |= pruning.cut_count > 0;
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

static void move_askers(struct archiver *archiver, struct askers *from, struct askers *to)
{
    (void)pthread_mutex_lock(&archiver->lock);
    open_window_move(from, to);
    (void)pthread_mutex_unlock(&archiver->lock);
}

static void *run(void *context)
{
    struct archiver *archiver = context;
    for (bool is_last = false;;) {
        struct askers askers = {0};
        move_askers(archiver, &archiver->served, &askers);
        write_waiting(archiver);
        open_window_answer(&askers);
        prune(archiver, is_last);
        if (!archiver->is_store_failing)
            merger_wake(&archiver->merger, archiver->next_serial);
        (void)malloc_trim(0);
        write_metrics(archiver);
        if (is_last) {
            open_window_unlist(archiver->store);
            return NULL;
        }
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
    archiver->has_cut_history = false;
    close_fd(&archiver->asking_fd);
    archiver->asking_fd = open_window_listen(store);
    if (archiver->asking_fd < 0)
        warning("a window can be queried only once it has ended, as the store cannot have a socket: %s",
                strerror(-archiver->asking_fd));

    /* The store may have been pruned empty, and a serial that counts as pushed must not come again. */
    archiver->next_serial = pushers_first_free_serial(store);
    int result = pass_serials(archiver);
    if (result == 0)
        result = pushers_start(&archiver->pushers, config, store, counters);
    if (result == 0)
        result = merger_start(&archiver->merger, config, store, counters);
    return result < 0 ? result : worker_start(&archiver->worker, "dnprof-store", run, archiver);
}

void archiver_submit(struct archiver *archiver, struct bundle *window)
{
    EVENT_FOREACH(kind, window->kinds)
        if (window->profiles[kind].samples.count == 0 && window->profiles[kind].quality.lost == 0)
            window->kinds &= ~EVENT_BIT(kind);
    if (window->kinds)
        enqueue(archiver, window, false);
    bundle_done(window);
    move_askers(archiver, &archiver->askers, &archiver->served);
    worker_wake(&archiver->worker);
}

bool archiver_is_asked(struct archiver *archiver)
{
    open_window_accept(archiver->asking_fd, &archiver->askers);
    return archiver->askers.count > 0;
}

/* The others go last, as its own thread wakes them. */
bool archiver_try_stop(struct archiver *archiver)
{
    return worker_try_stop(&archiver->worker) && worker_try_stop(&archiver->merger.worker) &&
           pushers_try_stop(&archiver->pushers);
}

void archiver_done(struct archiver *archiver)
{
    worker_stop(&archiver->worker);
    worker_stop(&archiver->merger.worker);
    pushers_stop(&archiver->pushers);
    close_fd(&archiver->asking_fd);
    open_window_answer(&archiver->askers);
    open_window_answer(&archiver->served);
    while (archiver->waiting_count > 0)
        bundle_done(&archiver->waiting[--archiver->waiting_count]);
}
