#include "userspace/profile/exhibit.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "userspace/profile/footprint.h"
#include "userspace/profile/gc_causes.h"

/* Among hundreds of methods, two standard deviations would flag dozens by chance. */
#define NOISE_DEVIATIONS 3.0
#define MAX_LISTED_VALUES 8

static int fill_column(struct exhibit *exhibit, enum exhibit_side side, const struct profile *shown)
{
    struct exhibit_column *column = &exhibit->sides[side];
    column->shown = shown;
    column->factor = 1;
    column->length = shown->end - shown->start;
    column->run_count = 1;
    column->self = calloc(exhibit->stacks->tree.nodes.count + 1, sizeof(*column->self));
    if (!column->self)
        return -ENOMEM;
    ARRAY_FOREACH(sample, &shown->samples) {
        column->self[exhibit_node(column, sample)] += profile_weight(shown, sample);
        column->total += profile_weight(shown, sample);
        column->count += sample->count;
    }
    column->whole = column->total + shown->weight_out_of_focus;
    if (shown->event != EVENT_HEAP && column->count > 0)
        column->grain = (double)column->total / (double)column->count * pow(10, shown->decimals);
    return 0;
}

int exhibit_init(struct exhibit *exhibit, const struct profile *shown)
{
    *exhibit = (struct exhibit){.stacks = shown, .side_count = 1};
    return fill_column(exhibit, SIDE_AFTER, shown);
}

static int find_factor(struct exhibit *exhibit, struct text *why)
{
    struct exhibit_column *before = &exhibit->sides[SIDE_BEFORE];
    const struct exhibit_column *after = &exhibit->sides[SIDE_AFTER];
    const uint64_t old_length = before->length;
    const uint64_t new_length = after->length;
    const bool are_jobs = profile_is_of_job(before->shown) && profile_is_of_job(after->shown);
    if (exhibit->scale == SCALE_AUTO && (exhibit->stacks->event == EVENT_HEAP || are_jobs))
        exhibit->scale = SCALE_NONE;
    if (exhibit->scale == SCALE_AUTO)
        exhibit->scale = old_length && new_length ? SCALE_TIME : SCALE_TOTAL;
    if (exhibit->scale == SCALE_TIME && !(old_length && new_length))
        return EXPLAIN(why, -EINVAL, "--scale time needs to know how long both profiles are: write them as .pb.gz");

    if (before->shown->period && after->shown->period)
        before->factor = (double)before->shown->period / (double)after->shown->period;
    if (exhibit->scale == SCALE_TIME)
        before->factor *= (double)new_length / (double)old_length;
    if (exhibit->scale == SCALE_NONE)
        before->factor *= (double)after->run_count / (double)before->run_count;
    if (exhibit->scale == SCALE_TOTAL && before->whole && after->whole)
        before->factor = (double)after->whole / (double)before->whole;
    before->grain *= before->factor;
    return 0;
}

/* A negative difference wraps around, and comes out right in pprof's signed values. */
static int add_differences(struct exhibit *exhibit)
{
    struct profile *joined = &exhibit->joined;
    const struct exhibit_column *before = &exhibit->sides[SIDE_BEFORE];
    const bool is_in_amounts = profile_is_in_amounts(joined);
    const uint64_t amount_of_one = is_in_amounts || event_kinds[joined->event].unit == UNIT_COUNT ? 1 : joined->period;
    uint32_t labels;
    int result = profile_add_labels(joined, NULL, 0, &labels);
    for (uint32_t node = 1; node <= joined->tree.nodes.count && result == 0; node++) {
        const uint64_t change =
            exhibit->sides[SIDE_AFTER].self[node] - (uint64_t)llround((double)before->self[node] * before->factor);
        if (change)
            result = ARRAY_PUSH(&joined->samples, (struct profile_sample){labels, node, is_in_amounts ? 0 : change,
                                                                          change * amount_of_one});
    }
    return result;
}

int exhibit_init_comparison(struct exhibit *exhibit, struct exhibit_runs old_runs, struct exhibit_runs new_runs,
                            enum exhibit_scale scale, struct text *why)
{
    const struct profile *before = old_runs.shown;
    const struct profile *after = new_runs.shown;
    *exhibit = (struct exhibit){.stacks = &exhibit->joined, .side_count = 2, .scale = scale};
    struct profile *joined = &exhibit->joined;
    joined->event = after->event != EVENT_UNKNOWN || !profile_is_in_amounts(before) ? after->event : before->event;
    profile_cover(joined, after->start, after->end, after->period);
    uint32_t *old_nodes = exhibit->sides[SIDE_BEFORE].nodes = calloc(before->tree.nodes.count + 1, sizeof(*old_nodes));
    uint32_t *new_nodes = exhibit->sides[SIDE_AFTER].nodes = calloc(after->tree.nodes.count + 1, sizeof(*new_nodes));
    if (!old_nodes || !new_nodes || profile_graft(joined, after, true, new_nodes) < 0 ||
        profile_graft(joined, before, true, old_nodes) < 0 || fill_column(exhibit, SIDE_AFTER, after) < 0 ||
        fill_column(exhibit, SIDE_BEFORE, before) < 0)
        return EXPLAIN(why, -ENOMEM, "out of memory");
    for (enum exhibit_side side = 0; side < exhibit->side_count; side++) {
        const struct exhibit_runs runs = side == SIDE_AFTER ? new_runs : old_runs;
        exhibit->sides[side].run_count = runs.count;
        if (runs.count > 1)
            exhibit->sides[side].length = runs.length;
    }
    const int result = find_factor(exhibit, why);
    if (result < 0)
        return result;
    return add_differences(exhibit) < 0 ? EXPLAIN(why, -ENOMEM, "out of memory") : 0;
}

void exhibit_done(struct exhibit *exhibit)
{
    for (size_t side = 0; side < COUNT_OF(exhibit->sides); side++) {
        free(exhibit->sides[side].nodes);
        free(exhibit->sides[side].self);
    }
    profile_done(&exhibit->joined);
    free(exhibit->margins);
    findings_done(&exhibit->findings);
}

/* If nothing has changed, each sample of the two fell on its side by chance, which gives this variance. Shares of equal
 * totals vary less the larger they are. page/model.js does the same. */
bool exhibit_is_noise(const struct exhibit *exhibit, double before, double after)
{
    const struct exhibit_column *sides = exhibit->sides;
    double variance = after * sides[SIDE_BEFORE].grain + before * sides[SIDE_AFTER].grain;
    if (exhibit->scale == SCALE_TOTAL && sides[SIDE_AFTER].whole > 0)
        variance *= fmax(0, 1 - (before + after) / 2 / (double)sides[SIDE_AFTER].whole);
    return fabs(after - before) < 0.5 + NOISE_DEVIATIONS * sqrt(variance);
}

bool exhibit_is_noise_of(const struct exhibit *exhibit, uint32_t function, enum exhibit_measure measure, double before,
                         double after)
{
    return exhibit_is_noise(exhibit, before, after) ||
           (exhibit->margins && fabs(after - before) < exhibit->margins[2 * (size_t)function + measure]);
}

static double scaled_total(const struct exhibit *exhibit, enum exhibit_side side)
{
    return (double)exhibit->sides[side].total * exhibit->sides[side].factor;
}

double exhibit_growth(const struct exhibit *exhibit)
{
    const double before = scaled_total(exhibit, SIDE_BEFORE);
    const double after = scaled_total(exhibit, SIDE_AFTER);
    return before > 0 ? (after - before) / before : after > 0 ? INFINITY : 0;
}

bool exhibit_growth_is_noise(const struct exhibit *exhibit)
{
    return exhibit_is_noise_of(exhibit, (uint32_t)exhibit->stacks->functions.count, BY_SELF,
                               scaled_total(exhibit, SIDE_BEFORE), scaled_total(exhibit, SIDE_AFTER));
}

/* Shares of the later total would say little of two jobs, whose totals are the point. */
double exhibit_amount_of_one(const struct exhibit *exhibit)
{
    const struct profile *stacks = exhibit->stacks;
    const bool is_of_jobs = exhibit->scale == SCALE_NONE && profile_is_of_job(exhibit->sides[SIDE_AFTER].shown);
    if (profile_is_in_amounts(stacks))
        return 1;
    return stacks->event == EVENT_WALL || (stacks->event == EVENT_CPU && is_of_jobs) ? (double)stacks->period : 0;
}

void exhibit_add_weight(const struct exhibit *exhibit, double weight, struct text *out)
{
    static const char *const sizes[] = {"B", "KB", "MB", "GB", "TB", NULL};
    static const char *const times[] = {"ns", "us", "ms", "s", NULL};
    if (exhibit_amount_of_one(exhibit) == 0) {
        text_printf(out, "%.0f", weight);
        return;
    }
    weight *= exhibit_amount_of_one(exhibit);
    const bool is_in_bytes = profile_is_in_bytes(exhibit->stacks);
    const char *const *units = is_in_bytes ? sizes : times;
    size_t unit = 0;
    for (; fabs(weight) >= 1000 && units[unit + 1]; unit++)
        weight /= is_in_bytes ? 1024 : 1000;
    text_printf(out, "%.*f %s", unit > 0, weight, units[unit]);
}

static void add_fact(struct exhibit_facts *list, const char *name, struct text *value)
{
    if (value->length == 0 || ARRAY_PUSH(&list->facts, (struct exhibit_fact){name, *value}) < 0)
        text_done(value);
    *value = (struct text){0};
}

/* The distinct values of a label, in the order in which they first appear. */
static void add_label_values(const struct profile *shown, const char *name, struct text *out)
{
    uint32_t listed[MAX_LISTED_VALUES];
    size_t count = 0;
    uint32_t last_labels = UINT32_MAX;
    ARRAY_FOREACH(sample, &shown->samples) {
        if (sample->labels == last_labels)
            continue;
        last_labels = sample->labels;
        const struct stored_label *label = profile_find_label(shown, sample->labels, name);
        const uint32_t value = label ? label->value : 0;
        size_t index = 0;
        while (index < count && listed[index] != value)
            index++;
        if (!value || index < count)
            continue;
        if (count == COUNT_OF(listed)) {
            text_add(out, " and more");
            return;
        }
        text_printf(out, "%s%s", count > 0 ? ", " : "", profile_string(shown, value));
        listed[count++] = value;
    }
}

static void add_extent(const struct exhibit *exhibit, const struct exhibit_column *column, struct text *out)
{
    const struct profile *shown = column->shown;
    if (profile_is_in_amounts(exhibit->stacks))
        exhibit_add_weight(exhibit, (double)column->total, out);
    if (!profile_is_in_amounts(exhibit->stacks))
        text_printf(out, "%" PRIu64 " %s", column->total, event_kind_counted(shown->event));
    else if (shown->event != EVENT_UNKNOWN && column->count > 0)
        text_printf(out, " in %" PRIu64 " %s", column->count,
                    shown->event == EVENT_HEAP ? "objects" : event_kinds[shown->event].pprof_count);
    if (column->whole > column->total)
        text_printf(out, " in focus, of %" PRIu64 ",", column->whole);
    if (shown->period)
        text_printf(out, " at %.4g Hz (%.2f s)", 1 / clock_in_seconds(shown->period),
                    clock_in_seconds(shown->period) * (double)column->total);
    if (column->length > 0)
        text_printf(out, " over %.1f s", clock_in_seconds(column->length));
    if (column->length > 0 && event_kinds[shown->event].unit == UNIT_COUNT)
        text_printf(out, " (%.1f a second)", (double)column->total / clock_in_seconds(column->length));
    if (column->run_count > 1)
        text_printf(out, " in %zu runs", column->run_count);

    const time_t start = (time_t)(shown->start / SECONDS(1));
    struct tm parts;
    char date[40];
    if (start && gmtime_r(&start, &parts) && strftime(date, sizeof(date), "%F %T UTC", &parts) > 0)
        text_printf(out, ", %s", date);
}

static void add_footprint(const struct exhibit *exhibit, struct text *out)
{
    const struct footprint after = footprint_of_profile(exhibit->sides[SIDE_AFTER].shown);
    const struct footprint before = exhibit_is_comparison(exhibit)
                                        ? footprint_of_profile(exhibit->sides[SIDE_BEFORE].shown)
                                        : (struct footprint){0};
    footprint_describe(&after, &before, out);
}

static void add_growth(const struct exhibit *exhibit, struct text *out)
{
    const double growth = exhibit_growth(exhibit);
    const bool has_focus = exhibit->sides[SIDE_AFTER].whole > exhibit->sides[SIDE_AFTER].total;
    if ((exhibit->scale == SCALE_TOTAL && !has_focus) || isinf(growth))
        return;
    text_printf(out, "%+.1f%% %s", 100 * growth, has_focus ? "in focus" : "in all");
    if (growth >= 1)
        text_printf(out, ", or %.1f times as much", 1 + growth);
    if (exhibit->margins && scaled_total(exhibit, SIDE_BEFORE) > 0)
        text_printf(out, "; the runs differ enough for ±%.1f%%",
                    100 * exhibit->margins[2 * exhibit->stacks->functions.count] / scaled_total(exhibit, SIDE_BEFORE));
    text_add(out, exhibit_growth_is_noise(exhibit) ? " (within noise)" : "");
}

void exhibit_list_facts(const struct exhibit *exhibit, struct exhibit_facts *list)
{
    static const char *const scales[] = {[SCALE_TOTAL] = "before is scaled to the same total",
                                         [SCALE_TIME] = "before is scaled to the same length of time",
                                         [SCALE_NONE] = "neither is scaled"};
    const struct profile *after = exhibit->sides[SIDE_AFTER].shown;
    struct text value = {0};
    for (size_t i = 0; i < LABEL_OWN_COUNT; i++) {
        if (label_is_of_process(label_own_names[i]))
            add_label_values(after, label_own_names[i], &value);
        add_fact(list, label_own_names[i], &value);
    }
    for (size_t side = exhibit->side_count; side-- > 0;) {
        add_extent(exhibit, &exhibit->sides[side], &value);
        add_fact(list, (const char *[]){"total", "after", "before"}[side + exhibit->side_count - 1], &value);
    }
    add_footprint(exhibit, &value);
    add_fact(list, "resident", &value);
    if (exhibit_is_comparison(exhibit)) {
        const bool has_equal_runs = exhibit->sides[SIDE_BEFORE].run_count == exhibit->sides[SIDE_AFTER].run_count;
        text_add(&value, exhibit->scale == SCALE_NONE && !has_equal_runs ? "before is scaled to the same number of runs"
                                                                         : scales[exhibit->scale]);
        add_fact(list, "scale", &value);
        add_growth(exhibit, &value);
        add_fact(list, "change", &value);
    }
    if (after->idle_weight > 0) {
        exhibit_add_weight(exhibit, (double)after->idle_weight, &value);
        text_add(&value, " of threads with nothing to do are left out; --idle keeps them");
        add_fact(list, "idle", &value);
    }
    size_t listed = 0;
    for (size_t i = 0; !exhibit_is_comparison(exhibit) && i < after->comments.count; i++) {
        const char *comment = profile_string(after, after->comments.items[i]);
        const char *cause = string_after(comment, GC_CAUSES_COMMENT);
        if (comment[0] != '#' && listed++ < MAX_LISTED_VALUES) /* pprof's mark for those that are for programs */
            text_add(&value, cause ? cause : comment);
        add_fact(list, cause ? "GC" : "quality", &value);
    }
}

void exhibit_facts_done(struct exhibit_facts *list)
{
    ARRAY_FOREACH(fact, &list->facts)
        text_done(&fact->value);
    ARRAY_DONE(&list->facts);
}
