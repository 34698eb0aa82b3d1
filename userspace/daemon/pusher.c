#include "userspace/daemon/pusher.h"

#include <inttypes.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/daemon/otlp.h"
#include "userspace/daemon/pyroscope.h"
#include "userspace/support/message.h"

#define INSTANCE_FILE "instance"
#define FIRST_BACKOFF SECONDS(1)
#define MAX_BACKOFF SECONDS(60)

static const struct exporter *const exporters[] = {&pyroscope_exporter, &otlp_exporter};
_Static_assert(COUNT_OF(exporters) == PUSHER_COUNT, "each exporter has a pusher");

static struct push_position read_position(const struct store *store, const struct exporter *exporter)
{
    struct push_position position = {0};
    AUTO_TEXT struct text content = {0};
    if (io_read_file(store->fd, exporter->position_file, KIB, &content) == 0) {
        char *rest;
        position.serial = strtoull(text_string(&content), &rest, 10);
        position.requests = strtoull(rest, NULL, 10);
    }
    return position.serial < STORE_MAX_SERIAL / 2 ? position : (struct push_position){0}; /* else it is damaged */
}

/* Hosts may all have one name, and clones of an image one machine id. It is kept, so that a request that is sent again
 * after a restart is the same. */
static void read_instance(struct pusher *pusher)
{
    AUTO_TEXT struct text content = {0};
    (void)io_read_file(pusher->store->fd, INSTANCE_FILE, KIB, &content);
    if (strspn(text_string(&content), "0123456789abcdef") != PUSHER_INSTANCE_DIGITS) {
        uint64_t number = hash_mix(clock_now());
        (void)!getrandom(&number, sizeof(number), GRND_NONBLOCK);
        text_clear(&content);
        text_printf(&content, "%016" PRIx64 "\n", number);
        (void)store_put(pusher->store, INSTANCE_FILE, cursor_over(content.bytes, content.length));
    }
    memcpy(pusher->instance, text_string(&content), MIN(content.length, PUSHER_INSTANCE_DIGITS));
}

/* If it cannot be saved, a restart sends some requests again. */
static void move_to(struct pusher *pusher, uint64_t serial, uint64_t requests)
{
    pusher->position = (struct push_position){serial, requests};
    AUTO_TEXT struct text content = {0};
    text_printf(&content, "%" PRIu64 " %" PRIu64 "\n", serial, requests);
    (void)store_put(pusher->store, pusher->exporter->position_file, cursor_over(content.bytes, content.length));
}

static void drop(struct pusher *pusher, const struct store_file *window, const char *reason)
{
    pusher->counters->values[COUNTER_PUSHES_DROPPED]++;
    if (!pusher->is_dropping)
        warning("%s is not pushed to %s: %s; further such windows are only counted", window->name,
                pusher->exporter->name, reason);
    pusher->is_dropping = true;
}

/* Returns false if it must be tried again. */
static bool push_request(struct pusher *pusher, const struct store_file *window, const struct export_request *request)
{
    AUTO_TEXT struct text why = {0};
    struct http_reply reply = {0};
    const enum export_outcome outcome =
        pusher->exporter->send(pusher->config, request, pusher->worker.stop_fd, &reply, &why);
    pusher->asked_pause = reply.retry_after;
    text_done(&reply.start);
    if (outcome == EXPORT_SENT) {
        pusher->sent_count++;
        pusher->counters->values[COUNTER_PUSHES]++;
        if (pusher->is_failing)
            message("pushing to %s works again", pusher->exporter->name);
        pusher->is_failing = pusher->is_dropping = false;
        return true;
    }
    if (io_is_readable(pusher->worker.stop_fd))
        return false;

    pusher->counters->values[COUNTER_PUSH_FAILURES]++;
    if (outcome == EXPORT_REFUSED) {
        drop(pusher, window, text_string(&why));
        return true;
    }
    if (!pusher->is_failing)
        warning("cannot push to %s: %s; windows wait in the store", pusher->exporter->address(pusher->config),
                text_string(&why));
    pusher->is_failing = true;
    return false;
}

static int read_requests(const struct pusher *pusher, const struct store_file *window, struct export_batch *batch,
                         struct text *why)
{
    AUTO(profile_done) struct profile profile = {0};
    AUTO_TEXT struct text flaw = {0};
    const int result = store_read_window(pusher->store, window, NULL, NULL, &profile, &flaw);
    if (result < 0)
        return EXPLAIN(why, result, "%s",
                       result == -EBADMSG || result == -ENOENT ? "the file is damaged or has gone"
                                                               : text_string(&flaw));
    return pusher->exporter->prepare(&profile, (struct export_origin){pusher->instance, window->serial}, batch, why);
}

static bool push_window(struct pusher *pusher, const struct store_file *window)
{
    if (window->start + pusher->exporter->max_age < clock_now() + clock_wall_offset()) {
        drop(pusher, window, pusher->exporter->age_limit);
        pusher->position =
            (struct push_position){window->serial + 1, 0}; /* there may be thousands: saved with the next */
        return true;
    }
    AUTO(export_batch_done) struct export_batch batch = {0};
    AUTO_TEXT struct text why = {0};
    if (read_requests(pusher, window, &batch, &why) < 0) {
        export_batch_done(&batch);
        drop(pusher, window, text_string(&why));
    }
    const uint64_t done = window->serial == pusher->position.serial ? pusher->position.requests : 0;
    for (uint64_t i = done; i < batch.requests.count; i++) {
        const struct export_request *request = &batch.requests.items[i];
        if (!push_request(pusher, window, request))
            return false;
        move_to(pusher, window->serial, i + 1);
        if (!worker_pause(&pusher->worker, request->pause))
            return false;
    }
    move_to(pusher, window->serial + 1, 0);
    return true;
}

static bool push_all(struct pusher *pusher)
{
    AUTO(store_listing_done) struct store_listing listing = {0};
    if (store_list(pusher->store, EVENT_BIT(EVENT_CPU), 0, UINT64_MAX, &listing) < 0)
        return false;
    ARRAY_FOREACH(window, &listing.files)
        if (!window->is_merged && window->serial >= pusher->position.serial && !push_window(pusher, window))
            return false;
    return true;
}

static void *run(void *context)
{
    struct pusher *pusher = context;
    uint64_t backoff = FIRST_BACKOFF;
    for (bool goes_on = true; goes_on;) {
        const uint64_t sent_before = pusher->sent_count;
        const bool is_done = push_all(pusher);
        if (is_done || pusher->sent_count != sent_before)
            backoff = FIRST_BACKOFF;
        /* The pause is partly random, so that a fleet does not come back all at once. */
        goes_on = is_done ? worker_wait(&pusher->worker, WORKER_NO_DEADLINE)
                          : worker_pause(&pusher->worker,
                                         MAX(backoff / 2, pusher->asked_pause) + hash_mix(clock_now()) % (backoff / 2));
        backoff = is_done ? backoff : MIN(backoff * 2, MAX_BACKOFF);
    }
    return NULL;
}

uint64_t pushers_first_free_serial(const struct store *store)
{
    uint64_t serial = 1;
    for (size_t i = 0; i < PUSHER_COUNT; i++) {
        const struct push_position position = read_position(store, exporters[i]);
        serial = MAX(serial, position.serial + (position.requests > 0));
    }
    return serial;
}

uint64_t pushers_first_unsent_serial(const struct config *config, const struct store *store)
{
    uint64_t serial = UINT64_MAX;
    for (size_t i = 0; i < PUSHER_COUNT; i++)
        if (exporters[i]->address(config))
            serial = MIN(serial, read_position(store, exporters[i]).serial);
    return serial;
}

int pushers_start(struct pushers *pushers, const struct config *config, const struct store *store,
                  struct counters *counters)
{
    int result = 0;
    for (size_t i = 0; i < PUSHER_COUNT && result == 0; i++) {
        struct pusher *pusher = &pushers->all[i];
        *pusher = (struct pusher){.exporter = exporters[i],
                                  .config = config,
                                  .store = store,
                                  .counters = counters,
                                  .position = read_position(store, exporters[i])};
        if (!pusher->exporter->address(config))
            continue;
        read_instance(pusher);
        result = worker_start(&pusher->worker, "dnprof-push", run, pusher);
    }
    return result;
}

void pushers_wake(const struct pushers *pushers)
{
    for (size_t i = 0; i < PUSHER_COUNT; i++)
        worker_wake(&pushers->all[i].worker);
}

bool pushers_try_stop(struct pushers *pushers)
{
    bool have_stopped = true;
    for (size_t i = 0; i < PUSHER_COUNT; i++)
        have_stopped &= worker_try_stop(&pushers->all[i].worker);
    return have_stopped;
}

void pushers_stop(struct pushers *pushers)
{
    (void)pushers_try_stop(pushers); /* so that they wind down side by side */
    for (size_t i = 0; i < PUSHER_COUNT; i++)
        worker_stop(&pushers->all[i].worker);
}
