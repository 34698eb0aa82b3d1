/* dnprof query: merges a stretch of the store into one profile. */
#include <inttypes.h>

#include "base/clock.h"
#include "userspace/cmd/commands.h"
#include "userspace/cmd/presentation.h"
#include "userspace/cmd/targets.h"
#include "userspace/store/inventory.h"
#include "userspace/store/window_traces.h"
#include "userspace/support/message.h"
#include "userspace/support/times.h"

#define DEFAULT_SPAN SECONDS(3600)
#define MAX_WINDOWS_FOR_HINT 100
#define MAX_LABEL_SETS_FOR_HINT 1000

static const char help[] =
    "Usage: dnprof query [OPTION...]\n"
    "\n"
    "Merges what `dnprof daemon` has stored. A window counts whole if the range touches it.\n"
    "\n"
    "  --store DIR           default: " STORE_DEFAULT_PATH "\n"
    "  --since TIME          default: an hour before the end\n"
    "  --until TIME          default: now\n" TARGETS_HELP
    "  --list                show which services and times there are, in the whole store by "
    "default\n" PRESENTATION_HELP("text on a terminal, and folded elsewhere") PRESENTATION_SAMPLE_HELP
    "  -h, --help            show this text\n"
    "\n"
    "A TIME is like 15m, '2h ago', 03:10, 'yesterday 03:10', '2026-12-25 03:10', 2026-12-25T03:10:00Z,\n"
    "or seconds since 1970. Unless processes are chosen, the service is the root of each stack.\n";

enum query_option {
    OPTION_STORE = FIRST_COMMAND_OPTION,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_LIST,
};

struct query {
    const char *store_path, *since_text, *until_text;
    struct targets targets;
    bool wants_list, wants_help;
    struct presentation presentation;
    uint64_t since, until;
    size_t unmatched_label_sets;
};

static void query_done(struct query *query)
{
    targets_done(&query->targets);
    presentation_done(&query->presentation);
}

static int take_option(struct query *query, int option, const char *value)
{
    if (targets_have_option(option))
        return targets_take_option(&query->targets, option, value);
    switch (option) {
    case 'h':
        query->wants_help = true;
        return 0;
    case OPTION_STORE:
        query->store_path = value;
        return 0;
    case OPTION_SINCE:
        query->since_text = value;
        return 0;
    case OPTION_UNTIL:
        query->until_text = value;
        return 0;
    case OPTION_LIST:
        query->wants_list = true;
        return 0;
    default:
        return presentation_take_option(&query->presentation, option, value);
    }
}

static int read_time(const char *option, const char *text, uint64_t now, uint64_t after, uint64_t *time)
{
    if (text && !times_parse(text, now, after, time))
        return FAIL(-EINVAL, "%s takes a time such as 15m, '2h ago', 03:10 or '2026-12-25 03:10', not '%s'", option,
                    text);
    return 0;
}

static int settle_range(struct query *query)
{
    const uint64_t now = clock_now() + clock_wall_offset();
    query->until = query->wants_list ? UINT64_MAX : now;
    if (read_time("--since", query->since_text, now, 0, &query->since) < 0 ||
        read_time("--until", query->until_text, now, query->since, &query->until) < 0)
        return -EINVAL;
    if (!query->since_text && !query->wants_list)
        query->since = query->until - MIN(query->until, DEFAULT_SPAN);
    if (!query->until_text)
        query->until = MAX(query->until, query->since);
    char since[TIME_TEXT_BYTES];
    char until[TIME_TEXT_BYTES];
    if (query->since > query->until)
        return FAIL(-EINVAL, "--since (%s) is after --until (%s): swap them", times_format(query->since, since),
                    times_format(query->until, until));
    return 0;
}

static int parse_query(int argc, char **argv, struct query *query)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},
        {"store", required_argument, NULL, OPTION_STORE},
        {"since", required_argument, NULL, OPTION_SINCE},
        {"until", required_argument, NULL, OPTION_UNTIL},
        TARGETS_OPTIONS,
        {"list", no_argument, NULL, OPTION_LIST},
        PRESENTATION_OPTIONS,
        PRESENTATION_SAMPLE_OPTIONS,
        {0},
    };
    for (int option; (option = arguments_next(argc, argv, "ho:p:", options)) != -1;)
        if (take_option(query, option, optarg) < 0)
            return -EINVAL;
    if (query->wants_list && (query->presentation.path || query->presentation.format))
        return FAIL(-EINVAL, "--list prints a table, not a profile: drop -o and --format");
    if (query->wants_list && query->presentation.view.filter.count > 0)
        return FAIL(-EINVAL, "--list counts all samples of a process: drop --where, or use --service or --pid");
    if (view_needs_label(&query->presentation.view, LABEL_TID))
        return FAIL(-EINVAL, "the store has no thread ids: use --by thread, which gives their names");
    if (targets_count_ways(&query->targets) == 0)
        presentation_default_to_services(&query->presentation);
    return query->wants_help ? 0 : settle_range(query);
}

static bool is_chosen(void *context, struct label *labels, size_t count)
{
    const struct query *query = context;
    return targets_match(&query->targets, labels, count);
}

/* Labels that will not be shown are dropped at once, so that the same stack of many processes is kept once. Samples
 * that --where does not match stay for the view to drop, as their chains too show who awaits whom. The first of them
 * keep their labels, in case none matches and the user must be told what there is. */
static bool choose_and_reduce(void *context, struct label *labels, size_t count)
{
    struct query *query = context;
    const bool result = is_chosen(context, labels, count);
    const bool needs_none = result && !label_filter_matches(&query->presentation.view.filter, labels, count) &&
                            ++query->unmatched_label_sets > MAX_LABEL_SETS_FOR_HINT;
    for (size_t i = 0; i < count; i++)
        if (needs_none || !presentation_uses_label(&query->presentation, labels[i].name))
            labels[i].value = NULL;
    return result;
}

static void warn_of_flaw(const char *sentence)
{
    warning("%s", sentence);
}

static int explain_emptiness(const struct query *query, const struct store *store)
{
    char first[TIME_TEXT_BYTES];
    char last[TIME_TEXT_BYTES];
    AUTO(store_listing_done) struct store_listing all = {0};
    if (store_list(store, 0, UINT64_MAX, &all) < 0 || all.windows.count == 0)
        return FAIL(
            -ENODATA,
            "the store %s is empty: the daemon writes a window when it ends, if a .NET process has used CPU time",
            query->store_path);
    const struct label_rule *rule = query->targets.rules.rules.count > 0 ? query->targets.rules.rules.items : NULL;
    message_at(LOG_ERR, "no samples%s%s%s from %s to %s", rule ? " of " : "", rule ? rule->pattern : "",
               query->targets.pids.count > 0 ? " with that pid" : "", times_format(query->since, first),
               query->until == UINT64_MAX ? "now" : times_format(query->until, last));

    uint64_t start = UINT64_MAX;
    uint64_t end = 0;
    ARRAY_FOREACH(window, &all.windows) {
        start = MIN(start, window->start);
        end = MAX(end, window->end);
    }
    AUTO(inventory_done) struct inventory inventory = {0};
    AUTO(reading_done) struct reading latest = {.store = store, .listing = &all};
    latest.next_file = all.windows.count - MIN(all.windows.count, MAX_WINDOWS_FOR_HINT);
    (void)inventory_add(&inventory, &latest);
    AUTO_TEXT struct text services = {0};
    inventory_add_names(&inventory, &services);
    return FAIL(-ENODATA, "the store has %s to %s, lately of %s; --list shows more", times_format(start, first),
                times_format(end, last), text_string(&services));
}

static void explain_losses(const struct reading *reading)
{
    if (reading->quality.lost > 0)
        warning("%" PRIu64
                " samples of any service were lost in this time, as they came faster than they could be read",
                reading->quality.lost);
    if (reading->quality.dropped > 0)
        warning("%" PRIu64 " samples of any service were dropped in this time, as the store could not be written",
                reading->quality.dropped);
}

/* A busy service loses traces in every window, which matters only to somebody who asks for them. */
static void explain_missing_labels(const struct query *query, const struct quality *quality)
{
    const struct view_options *view = &query->presentation.view;
    if (quality->without_endpoint > 0 && presentation_uses_label(&query->presentation, LABEL_ENDPOINT))
        warning("%" PRIu64 " samples of any service lack their endpoint, as their window had too many",
                quality->without_endpoint);
    if (quality->without_trace > 0 && (view_needs_label(view, LABEL_TRACE) || view_needs_label(view, LABEL_SPAN)))
        message("%" PRIu64 " samples of any service lack their trace or span: a window keeps the %u traces with the "
                "most samples",
                quality->without_trace, WINDOW_MAX_TRACES);
}

static int list(struct query *query, const struct store *store, const struct store_listing *listing)
{
    AUTO(inventory_done) struct inventory inventory = {0};
    AUTO(reading_done) struct reading reading = {store, listing, is_chosen, query, .note_flaw = warn_of_flaw};
    if (inventory_add(&inventory, &reading) < 0)
        return FAIL(-ENOMEM, "out of memory: ask for a shorter time");
    explain_losses(&reading);
    if (inventory.services.count == 0)
        return explain_emptiness(query, store);
    inventory_print(&inventory, stdout);
    return 0;
}

/* Gives the profile its times and its comment, and appends that to `out`. */
static int finish_profile(const struct reading *reading, struct profile *profile, struct text *out)
{
    struct quality quality = reading->quality;
    if (profile_count_truncated(profile, &quality.truncated) < 0 ||
        profile_count_unnamed(profile, &quality.unnamed) < 0)
        return -ENOMEM;
    profile->start = reading->start;
    profile->end = reading->end;
    quality_describe(&quality, out);
    if (reading->incomplete_windows > 0)
        text_printf(out, "; windows left out in whole or in part: %zu", reading->incomplete_windows);
    if (reading->uncounted_windows > 0)
        text_printf(out, "; windows with no count of lost or inexact samples: %zu", reading->uncounted_windows);
    return profile_add_comment(profile, text_string(out));
}

static int merge(struct query *query, const struct store *store, const struct store_listing *listing)
{
    AUTO(profile_done) struct profile profile = {0};
    AUTO(reading_done)
    struct reading reading = {store,
                              listing,
                              choose_and_reduce,
                              query,
                              .is_of_processes = targets_count_ways(&query->targets) > 0,
                              .note_flaw = warn_of_flaw};
    AUTO_TEXT struct text quality = {0};
    int result;
    while ((result = reading_next(&reading, &profile)) > 0)
        continue;
    if (result < 0 || finish_profile(&reading, &profile, &quality) < 0)
        return FAIL(-ENOMEM, "out of memory: ask for a shorter time");
    explain_losses(&reading);
    if (profile.samples.count == 0)
        return explain_emptiness(query, store);
    explain_missing_labels(query, &reading.quality);
    if (!presentation_check_labels(&query->presentation, (const struct profile *[]){&profile}, 1))
        return -ENODATA;
    result = presentation_write(&query->presentation, &profile);
    if (result < 0)
        return result;

    if (profile.has_mixed_rates)
        message("the windows were sampled at different rates: counts are scaled to the highest");
    char start[TIME_TEXT_BYTES];
    char end[TIME_TEXT_BYTES];
    message("%" PRIu64 " samples in %zu window%s, from %s to %s: %s", profile_count_samples(&profile),
            reading.window_count, reading.window_count == 1 ? "" : "s", times_format(profile.start, start),
            times_format(profile.end, end), text_string(&quality));
    return 0;
}

static int run(struct query *query)
{
    AUTO(store_close) struct store store;
    AUTO(store_listing_done) struct store_listing listing = {0};
    int result = store_open(&store, query->store_path);
    if (result == 0)
        result = store_list(&store, query->since, query->until, &listing);
    if (result == -EACCES)
        return FAIL(result, "not allowed to read the store %s: use sudo, or join the group that owns it",
                    query->store_path);
    if (result < 0)
        return FAIL(result, "there is no store in %s (%s): start `dnprof daemon`, or name its folder with --store",
                    query->store_path, strerror(-result));
    return query->wants_list ? list(query, &store, &listing) : merge(query, &store, &listing);
}

int command_query(int argc, char **argv)
{
    AUTO(query_done) struct query query = {.store_path = STORE_DEFAULT_PATH};
    if (parse_query(argc, argv, &query) < 0)
        return STATUS_USAGE;
    if (query.wants_help)
        return arguments_print_help(help);
    const int status = presentation_prepare(&query.presentation);
    if (status != STATUS_OK)
        return status;
    return run(&query) < 0 ? STATUS_FAILURE : STATUS_OK;
}
