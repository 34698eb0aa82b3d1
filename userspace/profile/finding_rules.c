#include "userspace/profile/finding_rules.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "symbolizer/clr/work.h"
#include "userspace/profile/spikes.h"
#include "userspace/profile/throttling.h"

/* A large share of next to nothing is no trouble. */
#define MIN_SAMPLES 20U
#define MIN_CORES 0.05

#define SAY(inquiry, ...) text_printf(&(inquiry)->found.sentence, __VA_ARGS__)

static bool is_heavy(const struct inquiry *inquiry, struct portion portion, double least_share)
{
    return portion.share >= least_share && portion.count >= MIN_SAMPLES &&
           inquiry_time(inquiry, portion.weight) >= MIN_CORES * inquiry->seconds;
}

/* A method that has only a sliver of a portion is not behind it. */
static void blame_most(struct inquiry *inquiry, struct portion portion)
{
    const double part = portion.method_weight / portion.weight;
    char words[32];
    (void)snprintf(words, sizeof(words), ", %.0f%% of it in ", 100 * part);
    inquiry_blame(inquiry, portion.share, words, part >= 0.1 ? portion.method : BLAME_NOBODY);
    if (part < 0.1 && portion.endpoint_count > 0 && portion.endpoint_weight >= 0.5 * portion.weight &&
        !inquiry->endpoint)
        SAY(inquiry, ", %.0f%% of it for %s", 100 * portion.endpoint_weight / portion.weight, portion.endpoint);
}

static double average_threads(const struct inquiry *inquiry, struct portion portion)
{
    return inquiry_time(inquiry, portion.weight) / inquiry->seconds;
}

static void check_collector(struct inquiry *inquiry)
{
    INQUIRY_MARK(inquiry, work_name(WORK_GC), work_name(WORK_SUSPENSION));
    const struct portion collecting = inquiry_select(inquiry, inquiry_is_marked);
    if (!is_heavy(inquiry, collecting, 0.15))
        return;
    /* The server collector and the background one have threads of their own. */
    INQUIRY_MARK(inquiry, work_name(WORK_ALLOCATION));
    SAY(inquiry, "The collector takes %.0f%% of the CPU time", 100 * collecting.share);
    inquiry_blame(inquiry, collecting.share, ", and most of the time in allocating goes to ",
                  inquiry_select(inquiry, inquiry_is_marked).method);
    inquiry_suggest_sampling(inquiry, "--event gc");
}

static void check_pauses(struct inquiry *inquiry)
{
    const struct portion all = inquiry_select(inquiry, NULL);
    const double share = average_threads(inquiry, all);
    if (share < 0.1)
        return;
    SAY(inquiry, "Collections pause the process for %.0f%% of the time", 100 * share);
    /* One in the background pauses little, and costs far more than its pauses. */
    INQUIRY_MARK(inquiry, "[collection] gen2");
    const struct portion full = inquiry_select(inquiry, inquiry_is_marked);
    const bool blames_full = full.share >= 0.1 && full.method != BLAME_NOBODY;
    if (blames_full)
        SAY(inquiry, ", and %" PRIu64 " of them went over the whole heap", full.count);
    inquiry_blame(inquiry, fmin(share, 1), ", most of all those triggered by ", blames_full ? full.method : all.method);
    inquiry_suggest_sampling(inquiry, "--event alloc");
}

static void check_cost_of_exceptions(struct inquiry *inquiry)
{
    INQUIRY_MARK(inquiry, work_name(WORK_EXCEPTION));
    const struct portion throwing = inquiry_select(inquiry, inquiry_is_marked);
    if (!is_heavy(inquiry, throwing, 0.1))
        return;
    SAY(inquiry, "Exceptions take %.0f%% of the CPU time", 100 * throwing.share);
    blame_most(inquiry, throwing);
    inquiry_suggest_sampling(inquiry, "--event exception");
}

static void check_rate_of_exceptions(struct inquiry *inquiry)
{
    const struct portion all = inquiry_select(inquiry, NULL);
    if (all.count < MIN_SAMPLES || all.weight < 100 * inquiry->seconds)
        return;
    char words[32];
    (void)snprintf(words, sizeof(words), ", %.0f%% of them under ", 100 * all.method_weight / all.weight);
    SAY(inquiry, "%.0f exceptions are thrown a second", all.weight / inquiry->seconds);
    inquiry_blame(inquiry, all.method_weight / all.weight, words, all.method);
    inquiry_suggest_sampling(inquiry, "--event exception --by endpoint");
}

static bool blocks_pool_thread(const struct inquiry *inquiry, const struct profile_sample *sample)
{
    const char *thread = profile_label(inquiry->profile, sample->labels, LABEL_THREAD);
    const char *reason = string_after(inquiry_leaf(inquiry, sample), FRAME_WAIT);
    return reason && (string_after(thread, ".NET TP Worker") || string_after(thread, ".NET ThreadPool")) &&
           inquiry->blame.stacks[sample->stack].owner != BLAME_NOBODY &&
           (strcmp(reason, "event") == 0 || strcmp(reason, "sleep") == 0 || strcmp(reason, "I/O") == 0);
}

static void check_blocked_pool(struct inquiry *inquiry)
{
    const struct portion blocked = inquiry_select(inquiry, blocks_pool_thread);
    if (!is_heavy(inquiry, blocked, 0.25) || average_threads(inquiry, blocked) < 1.5)
        return;
    SAY(inquiry, "On average %.1f threads of the pool are blocked, which is %.0f%% of the time of all busy threads",
        average_threads(inquiry, blocked), 100 * blocked.share);
    blame_most(inquiry, blocked);
    inquiry_suggest(inquiry, "dump", "");
}

static bool waits_for_lock(const struct inquiry *inquiry, const struct profile_sample *sample)
{
    return strcmp(inquiry_leaf(inquiry, sample), FRAME_WAIT "lock") == 0 &&
           inquiry->blame.stacks[sample->stack].owner != BLAME_NOBODY;
}

static void check_waits_for_locks(struct inquiry *inquiry)
{
    const struct portion waiting = inquiry_select(inquiry, waits_for_lock);
    if (!is_heavy(inquiry, waiting, 0.2) || average_threads(inquiry, waiting) < 0.5)
        return;
    SAY(inquiry, "On average %.1f threads wait for a lock, which is %.0f%% of the time of all busy threads",
        average_threads(inquiry, waiting), 100 * waiting.share);
    blame_most(inquiry, waiting);
    inquiry_suggest_sampling(inquiry, "--event lock");
}

static void check_holder(struct inquiry *inquiry)
{
    const struct portion all = inquiry_select(inquiry, NULL);
    if (average_threads(inquiry, all) < 0.5 || all.method_weight < 0.2 * all.weight)
        return;
    SAY(inquiry, "On average %.1f threads wait for a lock, and for %.0f%% of that time", average_threads(inquiry, all),
        100 * all.method_weight / all.weight);
    inquiry_blame(inquiry, all.method_weight / all.weight, " its holder is in ", all.method);
    inquiry_suggest_focus(inquiry, profile_function_name(inquiry->profile, all.method));
}

static bool is_of_request(const struct inquiry *inquiry, const struct profile_sample *sample)
{
    return profile_find_label(inquiry->profile, sample->labels, LABEL_ENDPOINT) != NULL;
}

static bool queues_at_semaphore(const struct inquiry *inquiry, const struct profile_sample *sample)
{
    return is_of_request(inquiry, sample) && strcmp(inquiry_leaf(inquiry, sample), FRAME_AWAIT "SemaphoreSlim") == 0;
}

static void check_queue(struct inquiry *inquiry)
{
    const struct portion requests = inquiry_select(inquiry, is_of_request);
    struct portion queued = inquiry_select(inquiry, queues_at_semaphore);
    if (average_threads(inquiry, queued) < 1 || queued.weight < 0.3 * requests.weight)
        return;
    queued.share = queued.weight / requests.weight;
    SAY(inquiry, "On average %.1f requests queue at a semaphore, which is %.0f%% of the time that requests await",
        average_threads(inquiry, queued), 100 * queued.share);
    blame_most(inquiry, queued);
    inquiry_suggest_view(inquiry, "--where", "endpoint=*");
}

static void check_warm_up(struct inquiry *inquiry)
{
    INQUIRY_MARK(inquiry, work_name(WORK_JIT));
    const struct portion compiling = inquiry_select(inquiry, inquiry_is_marked);
    if (!is_heavy(inquiry, compiling, 0.15))
        return;
    SAY(inquiry, "The process is still warming up, or keeps making code: the JIT takes %.0f%% of the CPU time",
        100 * compiling.share);
    blame_most(inquiry, compiling);
    inquiry_suggest_focus(inquiry, work_name(WORK_JIT));
}

static void check_throttling(struct inquiry *inquiry)
{
    const struct throttling worst = throttling_of_profile(inquiry->profile);
    if (worst.periods < 5 || 10 * worst.throttled_periods < worst.periods)
        return;
    const double share = fmin(1, (double)worst.throttled_periods / (double)worst.periods);
    const bool is_known = inquiry_is_of_one_process(inquiry);
    SAY(inquiry, "%s ran out of CPU time in %.0f%% of its periods, and was held up for %.1f s",
        is_known ? "Its cgroup" : "The cgroup of one of the processes", 100 * share,
        clock_in_seconds(worst.nanoseconds));
    inquiry_blame(inquiry, share, "; the busiest method is ",
                  is_known ? inquiry_select(inquiry, NULL).method : BLAME_NOBODY);
    inquiry_suggest_sampling(inquiry, "--event wall --focus 'wait. CPU'");
}

static void check_spikes(struct inquiry *inquiry)
{
    const struct spikes spikes = spikes_find(&inquiry->blame);
    if (spikes.count == 0)
        return;
    SAY(inquiry, "A spike of %.0f ms comes about every %.1f s, %u times from %.1f s on, with %.0f%% of the CPU time",
        1000 * clock_in_seconds(spikes.total_length / spikes.count),
        clock_in_seconds((spikes.last_start - spikes.first_start) / (spikes.count - 1)), spikes.count,
        clock_in_seconds(spikes.first_start), 100 * (double)spikes.samples / inquiry->total);
    inquiry_blame(inquiry, (double)spikes.samples / inquiry->total, ", in ", spikes.method);
    if (!inquiry->file) {
        inquiry_suggest_sampling(inquiry, "--seconds 60 -o spikes.html");
        return;
    }
    char since[64];
    char until[32];
    (void)snprintf(since, sizeof(since), "--since +%.2f --until",
                   floor(100 * clock_in_seconds(spikes.first_start)) / 100);
    (void)snprintf(until, sizeof(until), "+%.2f", ceil(100 * clock_in_seconds(spikes.first_end)) / 100);
    inquiry_suggest_view(inquiry, since, until);
}

static bool is_in_marked_endpoint(const struct inquiry *inquiry, const struct profile_sample *sample)
{
    return strcmp(profile_label(inquiry->profile, sample->labels, LABEL_ENDPOINT), inquiry->endpoint) == 0;
}

static void check_dominant_endpoint(struct inquiry *inquiry)
{
    const struct portion requests = inquiry_select(inquiry, is_of_request);
    const size_t count = requests.endpoint_count;
    if (count < 3 || requests.endpoint_weight < 0.6 * requests.weight)
        return;
    inquiry->endpoint = requests.endpoint;
    const struct portion top = inquiry_select(inquiry, is_in_marked_endpoint);
    if (!is_heavy(inquiry, top, 0.4))
        return;
    AUTO_TEXT struct text condition = {0};
    text_printf(&condition, LABEL_ENDPOINT "=%s", inquiry->endpoint);
    SAY(inquiry, "One of %zu endpoints, %s, takes %.0f%% of the CPU time", count, inquiry->endpoint, 100 * top.share);
    blame_most(inquiry, top);
    inquiry_suggest_view(inquiry, "--where", text_string(&condition));
}

static bool is_in_own_code(const struct inquiry *inquiry, const struct profile_sample *sample)
{
    const struct blamed_stack *stack = &inquiry->blame.stacks[sample->stack];
    return stack->category == CATEGORY_APP;
}

/* A program that is no service is expected to have a hot loop. */
static void check_dominant_method(struct inquiry *inquiry)
{
    const struct portion own = inquiry_select(inquiry, is_in_own_code);
    const struct portion method = {.weight = own.method_weight,
                                   .share = own.method_weight / inquiry->total,
                                   .count = (uint64_t)own.method_weight,
                                   .method = own.method};
    if (!is_heavy(inquiry, method, 0.4) || inquiry_select(inquiry, is_of_request).count == 0)
        return;
    SAY(inquiry, "One method takes %.0f%% of the CPU time by itself", 100 * method.share);
    inquiry_blame(inquiry, method.share, ": ", method.method);
    inquiry_suggest_sampling(inquiry, "--lines");
}

/* What is built once, as a process starts, is in only one part of the profile. */
static bool is_throughout(const struct inquiry *inquiry)
{
    const struct profile *profile = inquiry->profile;
    unsigned quarters = 0;
    ARRAY_FOREACH(moment, &profile->moments)
        if (inquiry_is_marked(inquiry, &profile->samples.items[moment->sample]) && moment->time >= profile->start)
            quarters |= 1U << MIN((moment->time - profile->start) / ((profile->end - profile->start) / 4 + 1), 3);
    return profile->moments.count == 0 || __builtin_popcount(quarters) >= 3;
}

static void report_rebuilding(struct inquiry *inquiry, const char *what)
{
    const struct portion building = inquiry_select(inquiry, inquiry_is_marked);
    if (building.share < 0.005 || building.count < MIN_SAMPLES / 2 || building.method == BLAME_NOBODY ||
        inquiry_time(inquiry, inquiry->total) < MIN_CORES * inquiry->seconds || profile_is_of_job(inquiry->profile) ||
        !is_throughout(inquiry))
        return;
    SAY(inquiry, "%s is built again and again, which takes %.1f%% of the CPU time", what, 100 * building.share);
    inquiry_blame(inquiry, building.share, ": keep one in a static field, in ", building.method);
    inquiry_suggest_focus(inquiry, profile_function_name(inquiry->profile, building.method));
}

static void check_regex(struct inquiry *inquiry)
{
    INQUIRY_MARK(inquiry, "System.Text.RegularExpressions.Regex.ctor",
                 "System.Text.RegularExpressions.RegexParser.Parse", "System.Text.RegularExpressions.RegexWriter.");
    report_rebuilding(inquiry, "A regular expression");
}

static void check_serializer(struct inquiry *inquiry)
{
    INQUIRY_MARK(inquiry, "System.Text.Json.JsonSerializerOptions.ctor",
                 "System.Text.Json.JsonSerializerOptions.GetTypeInfoNoCaching",
                 "System.Text.Json.JsonSerializerOptions.TrackedCachingContexts.",
                 "System.Text.Json.Serialization.Metadata.JsonTypeInfo.Configure",
                 "System.Xml.Serialization.XmlSerializer.ctor",
                 "Newtonsoft.Json.Serialization.DefaultContractResolver.CreateContract");
    report_rebuilding(inquiry, "A serializer, or its options,");
}

/* The subscribers of an event hang from its field by a delegate, an array, and a delegate each. */
static void check_static_event(struct inquiry *inquiry)
{
    const struct profile *profile = inquiry->profile;
    const struct stack_tree *tree = &profile->tree;
    AUTO_FREE uint32_t *lists = calloc(tree->nodes.count + 1, sizeof(*lists)); /* by node: the array above it */
    AUTO_FREE double *held = calloc(tree->nodes.count + 1, sizeof(*held));
    if (!lists || !held)
        return;
    for (uint32_t node = 1; node <= tree->nodes.count; node++) {
        const struct stack_node edge = stack_tree_node(tree, node);
        const uint32_t field = edge.parent ? stack_tree_node(tree, edge.parent).parent : 0;
        const uint32_t root = field ? stack_tree_node(tree, field).parent : 0;
        const bool is_subscription =
            root && stack_tree_node(tree, field).frame == edge.frame &&
            string_after(profile_string(profile, profile_leaf(profile, root)->name), "[root] static ") &&
            strcmp(profile_string(profile, profile_leaf(profile, edge.parent)->name), "System.Object[]") == 0;
        lists[node] = is_subscription ? root : lists[edge.parent];
    }
    uint32_t root = 0;
    ARRAY_FOREACH(sample, &profile->samples) {
        const uint32_t own = lists[sample->stack];
        held[own] += own ? (double)sample->amount : 0;
        root = held[own] > held[root] ? own : root;
    }
    if (held[root] < MAX(0.25 * inquiry->total, 2.0 * MIB))
        return;
    const char *name = profile_string(profile, profile_leaf(profile, root)->name);
    inquiry->found.share = held[root] / inquiry->total;
    SAY(inquiry, "The subscribers of the event %s hold %.0f%% of the heap, %.1f MB: they may never unsubscribe",
        name + strlen("[root] static "), 100 * inquiry->found.share, held[root] / MIB);
    inquiry_suggest_focus(inquiry, name);
}

const struct finding_rule finding_rules[] = {
    {"throttling", EVENT_BIT(EVENT_CPU), check_throttling},
    {"collector", EVENT_BIT(EVENT_CPU), check_collector},
    {"collector", EVENT_BIT(EVENT_GC), check_pauses},
    {"exceptions", EVENT_BIT(EVENT_CPU), check_cost_of_exceptions},
    {"exceptions", EVENT_BIT(EVENT_EXCEPTION), check_rate_of_exceptions},
    {"blocked-pool", EVENT_BIT(EVENT_WALL), check_blocked_pool},
    {"lock-convoy", EVENT_BIT(EVENT_WALL), check_waits_for_locks},
    {"lock-convoy", EVENT_BIT(EVENT_LOCK), check_holder},
    {"queue", EVENT_BIT(EVENT_AWAIT), check_queue},
    {"warm-up", EVENT_BIT(EVENT_CPU), check_warm_up},
    {"spike", EVENT_BIT(EVENT_CPU), check_spikes},
    {"dominant-endpoint", EVENT_BIT(EVENT_CPU), check_dominant_endpoint},
    {"dominant-method", EVENT_BIT(EVENT_CPU), check_dominant_method},
    {"regex-per-call", EVENT_BIT(EVENT_CPU), check_regex},
    {"serializer-per-call", EVENT_BIT(EVENT_CPU), check_serializer},
    {"static-event", EVENT_BIT(EVENT_HEAP), check_static_event},
    {0},
};
