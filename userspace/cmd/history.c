#include "userspace/cmd/history.h"

#include <inttypes.h>

#include "base/clock.h"
#include "userspace/cmd/label_hints.h"
#include "userspace/store/open_window.h"
#include "userspace/store/pruning.h"
#include "userspace/store/window_traces.h"
#include "userspace/support/message.h"
#include "userspace/support/times.h"

#define DEFAULT_SPAN SECONDS(3600)
#define SPAN_FOR_HINT SECONDS(6000)
#define MAX_LABEL_SETS_FOR_HINT 1000

int history_take_option(struct history *history, int option, const char *value)
{
    if (targets_have_option(option))
        return targets_take_option(&history->targets, option, value);
    *(option == OPTION_STORE   ? &history->path
      : option == OPTION_SINCE ? &history->since_text
                               : &history->until_text) = value;
    return 0;
}

static int read_time(const char *option, const char *text, uint64_t now, uint64_t after, uint64_t *time)
{
    if (text && !times_parse(text, now, after, time))
        return FAIL(-EINVAL, "%s takes a time such as 15m, '2h ago', 03:10 or '2026-12-25 03:10', not '%s'", option,
                    text);
    return 0;
}

int history_settle_range(struct history *history, bool is_whole)
{
    const uint64_t now = clock_read(CLOCK_REALTIME);
    history->until = is_whole ? UINT64_MAX : now;
    if (read_time("--since", history->since_text, now, 0, &history->since) < 0 ||
        read_time("--until", history->until_text, now, history->since, &history->until) < 0)
        return -EINVAL;
    if (!history->since_text && !is_whole)
        history->since = history->until - MIN(history->until, DEFAULT_SPAN);
    if (!history->until_text)
        history->until = MAX(history->until, history->since);
    char since[TIME_TEXT_BYTES];
    char until[TIME_TEXT_BYTES];
    if (history->since > history->until)
        return FAIL(-EINVAL, "--since (%s) is after --until (%s): swap them", times_format(history->since, since),
                    times_format(history->until, until));
    if (history->since == history->until) /* a moment stands for its second */
        history->until += SECONDS(1);
    return 0;
}

int history_open(struct history *history)
{
    history->path = history->path ? history->path : STORE_DEFAULT_PATH;
    AUTO(store_listing_done) struct store_listing later = {0};
    int result = store_open(&history->store, history->path);
    if (result == 0)
        result = store_list(&history->store, STORE_KINDS, history->until - 1, clock_read(CLOCK_REALTIME), &later);
    if (result == -EACCES)
        return FAIL(result, "not allowed to read the store %s: use sudo, or join the group that owns it",
                    history->path);
    if (result < 0)
        return FAIL(result, "there is no store in %s (%s): start `dnprof daemon`, or name its folder with --store",
                    history->path, strerror(-result));
    if (later.files.count == 0 && open_window_ask(&history->store) < 0)
        warning("the daemon does not answer, so the window that is still open is missing");
    const uint64_t cut = pruning_read_cut(&history->store);
    char time[TIME_TEXT_BYTES];
    if (history->since < cut)
        message("what came before %s has been deleted, to keep the store within the daemon's max-size",
                times_format(cut, time));
    return 0;
}

struct chooser {
    const struct history *history;
    const struct history_choice *choice;
    size_t unmatched_label_sets;
};

static bool chooses(void *context, const struct label *labels, size_t count)
{
    const struct chooser *chooser = context;
    return targets_match(&chooser->history->targets, labels, count) &&
           label_filter_matches(&chooser->choice->processes, labels, count);
}

/* Labels that will not be shown are dropped at once, so that the same stack of many processes is kept once. Samples
 * that --where does not match stay for the view to drop, as their chains too show who awaits whom. The first of them
 * keep their labels, in case none matches and the user must be told what there is. */
static void reduce(void *context, struct label *labels, size_t count)
{
    struct chooser *chooser = context;
    const struct presentation *presentation = chooser->choice->presentation;
    const bool needs_none = !label_filter_matches(&presentation->view.filter, labels, count) &&
                            ++chooser->unmatched_label_sets > MAX_LABEL_SETS_FOR_HINT;
    for (size_t i = 0; i < count; i++)
        if (needs_none || !presentation_uses_label(presentation, labels[i].name))
            labels[i].value = NULL;
}

static void explain_losses(struct reading *reading)
{
    for (char *rest = reading->flaws.bytes; rest && *rest;)
        warning("%s", strsep(&rest, "\n"));
    if (reading->quality.lost > 0)
        warning("%" PRIu64
                " samples of any service were lost in this time, as they came faster than they could be read",
                reading->quality.lost);
    if (reading->quality.dropped > 0)
        warning("%" PRIu64 " samples of any service were dropped in this time, as the store could not be written",
                reading->quality.dropped);
}

/* A busy service loses traces in every window, which matters only to somebody who asks for them. */
static void explain_missing_labels(const struct presentation *presentation, const struct quality *quality)
{
    const struct view_options *view = &presentation->view;
    if (quality->without_endpoint > 0 && presentation_uses_label(presentation, LABEL_ENDPOINT))
        warning("%" PRIu64 " samples of any service lack their endpoint, as their window had too many",
                quality->without_endpoint);
    if (quality->without_trace > 0 && (view_needs_label(view, LABEL_TRACE) || view_needs_label(view, LABEL_SPAN)))
        message("%" PRIu64 " samples of any service lack their trace or span: a window keeps the %u traces with the "
                "most samples",
                quality->without_trace, WINDOW_MAX_TRACES);
}

static int add_comment(struct reading *reading)
{
    struct quality quality = reading->quality;
    AUTO_TEXT struct text line = {0};
    if (profile_count_truncated(&reading->profile, &quality.truncated) < 0 ||
        profile_count_unnamed(&reading->profile, &quality.unnamed) < 0)
        return -ENOMEM;
    quality_describe(&quality, &line);
    if (reading->incomplete_windows > 0)
        text_printf(&line, "; windows left out in whole or in part: %zu", reading->incomplete_windows);
    if (reading->uncounted_windows > 0)
        text_printf(&line, "; windows with no count of lost or inexact samples: %zu", reading->uncounted_windows);
    if (reading->timeless_windows > 0)
        text_printf(&line, "; windows without times, which count whole: %zu", reading->timeless_windows);
    const double watched = 1 - (double)reading->unwatched_time / (double)MAX(reading->process_time, 1);
    if (watched < 1)
        text_printf(&line,
                    "; the runtime's events were taken in %.3g%% of the time, and the totals are of that part only",
                    100 * watched);
    return profile_add_comment(&reading->profile, text_string(&line));
}

int history_read(const struct history *history, const struct history_choice *choice, struct reading *reading)
{
    const struct presentation *presentation = choice->presentation;
    struct chooser chooser = {history, .choice = choice};
    const struct reading_options options = {
        .kind = choice->kind,
        .since = history->since,
        .until = history->until,
        .warm_up = choice->warm_up,
        .chooses = chooses,
        .reduce = reduce,
        .context = &chooser,
        .is_of_processes = targets_count_ways(&history->targets) > 0 || choice->processes.count > 0,
        .wants_samples = presentation != NULL,
        .keeps_times = presentation && presentation->view.keeps_times && !presentation->compares,
        .drops_raw_names = presentation && !presentation->view.has_raw_names,
        .wants_inventory = !presentation || presentation->compares,
    };
    const int result = reading_run(reading, &history->store, &options);
    if (result < 0 && result != -ENOMEM)
        return FAIL(result, "cannot read the store %s: %s", history->path, strerror(-result));
    if (result < 0 || add_comment(reading) < 0)
        return FAIL(-ENOMEM, "out of memory: ask for a shorter time");
    explain_losses(reading);
    if (presentation && reading->profile.samples.count > 0)
        explain_missing_labels(presentation, &reading->quality);
    return 0;
}

/* Gives whether it is the conditions that leave nothing, and has then said so. */
static bool blame_conditions(const struct history *history, const struct history_choice *choice)
{
    AUTO(reading_done) struct reading all = {0};
    struct chooser chooser = {history, .choice = &(struct history_choice){0}};
    const struct reading_options options = {choice->kind,       history->since,      history->until,
                                            .chooses = chooses, .context = &chooser, .wants_inventory = true};
    return choice->processes.count > 0 && reading_run(&all, &history->store, &options) == 0 &&
           all.inventory.processes.count > 0 &&
           !label_hints_check_filter(&choice->processes,
                                     choice->presentation && choice->presentation->compares ? "" : "--where ",
                                     (const struct profile *[]){&all.inventory.labels}, 1);
}

int history_explain_emptiness(const struct history *history, const struct history_choice *choice)
{
    char first[TIME_TEXT_BYTES];
    char last[TIME_TEXT_BYTES];
    AUTO(store_listing_done) struct store_listing all = {0};
    if (store_list(&history->store, EVENT_BIT(choice->kind), 0, UINT64_MAX, &all) < 0 || all.files.count == 0)
        return choice->kind == EVENT_CPU
                   ? FAIL(-ENODATA,
                          "the store %s is empty: the daemon writes to it once a .NET process has used CPU time",
                          history->path)
                   : FAIL(-ENODATA, "the store %s has no %s events: give the daemon `events = %s`, and restart it",
                          history->path, event_kinds[choice->kind].name, event_kinds[choice->kind].name);
    if (blame_conditions(history, choice))
        return -ENODATA;
    const struct targets *targets = &history->targets;
    const struct label_rule *rule = targets->rules.rules.count > 0 ? targets->rules.rules.items : NULL;
    message_at(LOG_ERR, "no samples%s%s%s from %s to %s", rule ? " of " : "", rule ? rule->pattern : "",
               targets->pids.count > 0 ? " with that pid" : "", times_format(history->since, first),
               history->until == UINT64_MAX ? "now" : times_format(history->until, last));

    uint64_t start = UINT64_MAX;
    uint64_t end = 0;
    ARRAY_FOREACH(file, &all.files) {
        start = MIN(start, file->start);
        end = MAX(end, file->end);
    }
    AUTO(reading_done) struct reading latest = {0};
    (void)reading_run(
        &latest, &history->store,
        &(struct reading_options){choice->kind, end - MIN(end, SPAN_FOR_HINT), end, .wants_inventory = true});
    AUTO_TEXT struct text services = {0};
    inventory_add_names(&latest.inventory, &services);
    return FAIL(-ENODATA, "the store has %s to %s, lately of %s; --list shows more", times_format(start, first),
                times_format(end, last), text_string(&services));
}

void history_done(struct history *history)
{
    targets_done(&history->targets);
    store_close(&history->store);
}
