/* Fills a store as the daemon would have over the last hours, but at once: the same code writes, merges and prunes.
 * Each service draws its samples at random from those of a real store. Usage: fill_store SOURCE STORE HOURS */
#include <stdio.h>

#include "base/clock.h"
#include "userspace/profile/excerpt.h"
#include "userspace/store/merge_plan.h"
#include "userspace/store/pruning.h"
#include "userspace/store/reading.h"

#define WINDOW SECONDS(60)
#define MAX_BYTES (1024 * MIB)

enum {
    SERVICES = 10,
    RATE = 19,
    SAMPLES_IN_WINDOW = 60 * RATE * 6 / 10, /* of a service at 0.6 cores */
    WINDOWS_IN_A_DAY = 1440,
};

struct pool {
    struct profile profile;
    ARRAY(uint32_t) draws; /* each sample's index, as often as it was seen */
};

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    (void)fprintf(stderr, "fill_store: cannot %s\n", what);
    exit(EXIT_FAILURE);
}

static uint64_t next_random(void)
{
    static uint64_t count;
    return hash_mix(hash_mix(++count) + 1);
}

static void read_pool(const char *path, struct pool *pool)
{
    AUTO(store_close) struct store store;
    struct reading reading = {0};
    const struct reading_options all = {EVENT_CPU, 0, UINT64_MAX, .wants_samples = true};
    require(store_open(&store, path) == 0 && reading_run(&reading, &store, &all) == 0, "read the source");
    pool->profile = reading.profile;
    for (uint32_t i = 0; i < pool->profile.samples.count; i++)
        for (uint64_t left = pool->profile.samples.items[i].count; left > 0; left--)
            require(ARRAY_PUSH(&pool->draws, i) == 0, "get memory");
    require(pool->draws.count > 0, "draw from an empty profile");
    pool->profile.period = SECONDS(1) / RATE;
}

/* Each service is restarted once a day, as a new release. */
static uint32_t label_as(struct profile *window, uint32_t labels, uint32_t service, uint64_t minute)
{
    char texts[3][32];
    const uint64_t day = minute / WINDOWS_IN_A_DAY;
    (void)snprintf(texts[0], sizeof(texts[0]), "service-%u", service);
    (void)snprintf(texts[1], sizeof(texts[1]), "%ju", (uintmax_t)(1000 + day * SERVICES + service));
    (void)snprintf(texts[2], sizeof(texts[2]), "1.%ju.0", (uintmax_t)day);
    const struct label own[] = {{LABEL_SERVICE, texts[0]},
                                {LABEL_PID, texts[1]},
                                {LABEL_VERSION, texts[2]},
                                {LABEL_HOST, profile_label(window, labels, LABEL_HOST)},
                                {LABEL_RUNTIME, profile_label(window, labels, LABEL_RUNTIME)},
                                {LABEL_THREAD, profile_label(window, labels, LABEL_THREAD)},
                                {LABEL_ENDPOINT, profile_label(window, labels, LABEL_ENDPOINT)}};
    require(profile_add_labels(window, own, COUNT_OF(own), &labels) == 0, "get memory");
    return labels;
}

/* Every sample that has an endpoint gets a trace of its own, as under load, of which the window keeps the most that it
 * may. */
static uint32_t add_trace(struct profile *window, uint32_t labels)
{
    char trace[33];
    struct label list[LABEL_MAX_PER_SAMPLE];
    size_t count = profile_list_labels(window, labels, list);
    if (!label_find(list, count, LABEL_ENDPOINT))
        return labels;
    (void)snprintf(trace, sizeof(trace), "%016jx%016jx", (uintmax_t)next_random(), (uintmax_t)next_random());
    char span[17];
    (void)snprintf(span, sizeof(span), "%016jx", (uintmax_t)next_random());
    list[count++] = (struct label){LABEL_TRACE, trace};
    list[count++] = (struct label){LABEL_SPAN, span};
    require(profile_add_labels(window, list, count, &labels) == 0, "get memory");
    return labels;
}

static void make_window(struct pool *pool, uint64_t start, uint64_t minute, struct profile *window)
{
    struct profile *source = &pool->profile;
    source->moments.count = 0;
    for (unsigned i = 0; i < SERVICES * SAMPLES_IN_WINDOW; i++) {
        const struct profile_moment moment = {start + next_random() % WINDOW, 1, source->period,
                                              pool->draws.items[next_random() % pool->draws.count]};
        require(ARRAY_PUSH(&source->moments, moment) == 0, "get memory");
    }
    require(excerpt_add(window, source, &(struct excerpt){.keeps_times = true}) > 0, "get memory");

    /* The stacks stay, and the samples are dealt out to the services. */
    const __typeof__(window->samples) drawn = window->samples;
    const __typeof__(window->moments) moments = window->moments;
    memset(&window->samples, 0, sizeof(window->samples));
    memset(&window->moments, 0, sizeof(window->moments));
    hash_map_done(&window->sample_index);
    for (uint32_t i = 0; i < moments.count; i++) {
        const struct profile_sample *like = &drawn.items[moments.items[i].sample];
        const uint32_t labels = add_trace(window, label_as(window, like->labels, i % SERVICES, minute));
        const struct profile_sample sample = {labels, like->stack, 1, source->period};
        require(profile_add_sample_at(window, sample, moments.items[i].time) == 0, "get memory");
    }
    free(drawn.items);
    free(moments.items);
    window->event = EVENT_CPU;
    window->start = start;
    window->end = start + WINDOW;
}

int main(int argc, char **argv)
{
    require(argc == 4, "run without SOURCE STORE HOURS");
    static struct pool pool;
    read_pool(argv[1], &pool);
    AUTO(store_close) struct store store;
    AUTO_TEXT struct text why = {0};
    require(store_lock(&store, argv[2], &why) == 0, "lock the store");
    AUTO(merge_plan_done) struct merge_plan plan = {&store, WINDOW, MAX_BYTES, .cancel_fd = -1};

    /* It ends when most is still to be merged, a minute before a full hour. */
    const uint64_t count = strtoul(argv[3], NULL, 10) * 60;
    const uint64_t first = clock_read(CLOCK_REALTIME) / SECONDS(3600) * SECONDS(3600) - (count + 1) * WINDOW;
    uint64_t serial = 1;
    uint64_t merging = 0;
    for (uint64_t minute = 0; minute < count; minute++) {
        AUTO(profile_done) struct profile window = {0};
        make_window(&pool, first + minute * WINDOW, minute, &window);
        require(store_put_window(&store, &serial, &window) == 0, "write a window");
        if (window.end % (10 * WINDOW) != 0 && minute + 1 < count)
            continue;
        const uint64_t before = clock_read(CLOCK_PROCESS_CPUTIME_ID);
        for (int result = 1; result != 0; require(result >= 0, text_string(&why)))
            result = merge_plan_step(&plan, window.end, serial, &why);
        pruning_run(&(struct pruning){.max_bytes = MAX_BYTES, .unsent_serial = UINT64_MAX}, &store);
        merging += clock_read(CLOCK_PROCESS_CPUTIME_ID) - before;
    }
    (void)printf("%ju %ju %.4f\n", (uintmax_t)(first / SECONDS(1)), (uintmax_t)((first + count * WINDOW) / SECONDS(1)),
                 100 * (double)merging / (double)(count * WINDOW));
    return 0;
}
