#include "userspace/cmd/releases.h"

#include <inttypes.h>

#include "userspace/support/message.h"
#include "userspace/support/times.h"

static const char *const option_of[] = {[SIDE_BEFORE] = "--before", [SIDE_AFTER] = "--after"};

static int check_conditions(const struct releases *releases, enum exhibit_side side)
{
    const struct label_filter *conditions = &releases->conditions[side];
    for (size_t i = 0; i < conditions->count; i++)
        if (!label_is_of_process(conditions->conditions[i].name))
            return FAIL(-EINVAL,
                        "%s takes a label of a process, such as version, pid or pod_name, not '%s'; --where "
                        "narrows both sides",
                        option_of[side], conditions->conditions[i].name);
    return 0;
}

static int read_side(const struct releases *releases, enum exhibit_side side, const struct presentation *presentation,
                     struct comparison *comparison)
{
    struct history_choice choice = {releases->kind, releases->conditions[side], releases->warm_up, presentation};
    /* Two patterns for one label mean either of them, so --where joins in only with its other labels. */
    const struct label_filter narrower = label_filter_of_processes(&presentation->view.filter);
    for (size_t i = 0; i < narrower.count && choice.processes.count < LABEL_FILTER_MAX_CONDITIONS; i++)
        if (!label_find(releases->conditions[side].conditions, releases->conditions[side].count,
                        narrower.conditions[i].name))
            choice.processes.conditions[choice.processes.count++] = narrower.conditions[i];
    AUTO(reading_done) struct reading reading = {0};
    if (history_read(&releases->history, &choice, &reading) < 0)
        return -EIO;
    struct profile *profile = &reading.profile;
    const size_t process_count = reading.inventory.processes.count;
    if (process_count == 0)
        return history_explain_emptiness(&releases->history, &choice);
    if (profile->samples.count == 0)
        return FAIL(-ENODATA,
                    "the processes of %s have no samples after their first %g s, in which they warm up: wait, "
                    "or lower --warm-up",
                    option_of[side], clock_in_seconds(releases->warm_up));

    AUTO_TEXT struct text services = {0};
    inventory_add_names(&reading.inventory, &services);
    if (reading.inventory.services.count > 1)
        warning("%s matches several services (%s): --service chooses one", option_of[side], text_string(&services));
    const uint64_t length = reading.process_time - reading.unwatched_time;
    char start[TIME_TEXT_BYTES];
    char end[TIME_TEXT_BYTES];
    message("%s: %" PRIu64 " samples in %.1f s of %zu process%s, from %s to %s, without the first %g s of each",
            option_of[side] + strlen("--"), profile_count_samples(profile), clock_in_seconds(length), process_count,
            process_count == 1 ? "" : "es", times_format(profile->start, start), times_format(profile->end, end),
            clock_in_seconds(releases->warm_up));
    profile->end = profile->start + length; /* so that sides with more processes, or with gaps, are scaled alike */
    if (ARRAY_PUSH(&comparison->runs[side], *profile) < 0)
        return FAIL(-ENOMEM, "out of memory");
    *profile = (struct profile){0};
    return 0;
}

int releases_read(struct releases *releases, const struct presentation *presentation, struct comparison *comparison)
{
    if (check_conditions(releases, SIDE_BEFORE) < 0 || check_conditions(releases, SIDE_AFTER) < 0 ||
        history_settle_range(&releases->history, true) < 0)
        return STATUS_USAGE;
    return history_open(&releases->history) < 0 || read_side(releases, SIDE_BEFORE, presentation, comparison) < 0 ||
                   read_side(releases, SIDE_AFTER, presentation, comparison) < 0
               ? STATUS_FAILURE
               : STATUS_OK;
}
