#include "userspace/daemon/pusher.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/daemon/pyroscope.h"
#include "userspace/support/http.h"
#include "userspace/support/message.h"

#define POSITION_FILE "pushed"
#define FIRST_BACKOFF SECONDS(1)
#define MAX_BACKOFF SECONDS(60)

struct push_position pusher_read_position(const struct store *store)
{
    struct push_position position = {0};
    AUTO_TEXT struct text content = {0};
    if (io_read_file(store->fd, POSITION_FILE, KIB, &content) == 0) {
        char *rest;
        position.serial = strtoull(text_string(&content), &rest, 10);
        position.requests = strtoull(rest, NULL, 10);
    }
    return position.serial < STORE_MAX_SERIAL / 2 ? position : (struct push_position){0}; /* else it is damaged */
}

/* If it cannot be saved, a restart sends some requests again. */
static void move_to(struct pusher *pusher, uint64_t serial, uint64_t requests)
{
    pusher->position = (struct push_position){serial, requests};
    AUTO_TEXT struct text content = {0};
    text_printf(&content, "%" PRIu64 " %" PRIu64 "\n", serial, requests);
    (void)store_put(pusher->store, POSITION_FILE, cursor_over(content.bytes, content.length));
}

static void drop(struct pusher *pusher, const struct store_window *window, const char *reason)
{
    pusher->counters->values[COUNTER_PUSHES_DROPPED]++;
    if (!pusher->is_dropping)
        warning("%s is not pushed: %s; further such windows are only counted", window->name, reason);
    pusher->is_dropping = true;
}

/* The request itself is at fault, not the credentials, the address or the server's load. */
static bool is_hopeless(int status)
{
    return status == 400 || status == 413 || status == 415 || status == 422;
}

/* Returns false if it must be tried again. */
static bool push_request(struct pusher *pusher, const struct store_window *window,
                         const struct pyroscope_request *request)
{
    AUTO_TEXT struct text why = {0};
    const int status = pyroscope_send(pusher->config, request, pusher->worker.stop_fd, &why);
    if (http_is_success(status)) {
        pusher->counters->values[COUNTER_PUSHES]++;
        if (pusher->is_failing)
            message("pushing to Pyroscope works again");
        pusher->is_failing = pusher->is_dropping = false;
        return true;
    }
    if (io_is_readable(pusher->worker.stop_fd))
        return false;

    pusher->counters->values[COUNTER_PUSH_FAILURES]++;
    if (is_hopeless(status)) {
        drop(pusher, window, text_string(&why));
        return true;
    }
    if (!pusher->is_failing)
        warning("cannot push to %s: %s; windows wait in the store", pusher->config->pyroscope_url, text_string(&why));
    pusher->is_failing = true;
    return false;
}

static int read_requests(const struct pusher *pusher, const struct store_window *window, struct pyroscope_batch *batch)
{
    AUTO(profile_done) struct profile profile = {0};
    const int result = store_merge(pusher->store, window, NULL, NULL, &profile);
    return result < 0 ? result : pyroscope_batch_fill(batch, &profile);
}

static bool push_window(struct pusher *pusher, const struct store_window *window)
{
    if (window->start + PYROSCOPE_MAX_AGE < clock_now() + clock_wall_offset()) {
        drop(pusher, window, "the server takes nothing older than an hour");
        pusher->position =
            (struct push_position){window->serial + 1, 0}; /* there may be thousands: saved with the next */
        return true;
    }
    AUTO(pyroscope_batch_done) struct pyroscope_batch batch = {0};
    if (read_requests(pusher, window, &batch) < 0) {
        pyroscope_batch_done(&batch);
        drop(pusher, window, "the file is damaged or has gone");
    }
    const uint64_t done = window->serial == pusher->position.serial ? pusher->position.requests : 0;
    for (uint64_t i = done; i < batch.requests.count; i++) {
        const struct pyroscope_request *request = &batch.requests.items[i];
        if (!push_request(pusher, window, request))
            return false;
        move_to(pusher, window->serial, i + 1);
        if (!worker_pause(&pusher->worker, SECONDS(request->unpacked_bytes) / PYROSCOPE_BYTES_PER_SECOND))
            return false;
    }
    move_to(pusher, window->serial + 1, 0);
    return true;
}

static bool push_all(struct pusher *pusher)
{
    AUTO(store_listing_done) struct store_listing listing = {0};
    if (store_list(pusher->store, 0, UINT64_MAX, &listing) < 0)
        return false;
    ARRAY_FOREACH(window, &listing.windows)
        if (window->serial >= pusher->position.serial && !push_window(pusher, window))
            return false;
    return true;
}

static void *run(void *context)
{
    struct pusher *pusher = context;
    uint64_t backoff = FIRST_BACKOFF;
    for (bool goes_on = true; goes_on;) {
        const uint64_t pushes = pusher->counters->values[COUNTER_PUSHES];
        const bool is_done = push_all(pusher);
        if (is_done || pusher->counters->values[COUNTER_PUSHES] != pushes)
            backoff = FIRST_BACKOFF;
        /* The pause is partly random, so that a fleet does not come back all at once. */
        goes_on = is_done ? worker_wait(&pusher->worker, WORKER_NO_DEADLINE)
                          : worker_pause(&pusher->worker, backoff / 2 + hash_mix(clock_now()) % (backoff / 2));
        backoff = is_done ? backoff : MIN(backoff * 2, MAX_BACKOFF);
    }
    return NULL;
}

int pusher_start(struct pusher *pusher, const struct config *config, const struct store *store,
                 struct counters *counters)
{
    *pusher = (struct pusher){
        .config = config, .store = store, .counters = counters, .position = pusher_read_position(store)};
    return config->pyroscope_url ? worker_start(&pusher->worker, "dnprof-push", run, pusher) : 0;
}
