#include "userspace/cmd/comparison.h"

#include "userspace/cmd/gallery.h"
#include "userspace/cmd/input_file.h"
#include "userspace/profile/logical_stacks.h"
#include "userspace/profile/run_noise.h"
#include "userspace/support/message.h"

#define SIDE_FOREACH(side) for (enum exhibit_side side = SIDE_AFTER; (side) <= SIDE_BEFORE; (side)++)

/* Each side as one profile, and the views of it. */
struct sides {
    struct profile merged[2]; /* used only for several runs */
    const struct profile *whole[2];
    uint64_t lengths[2];
    struct profile shown[2][2]; /* in the chosen stacks, and in the others */
    struct exhibit exhibits[2]; /* likewise */
};

static void sides_done(struct sides *sides)
{
    SIDE_FOREACH(side)
    {
        exhibit_done(&sides->exhibits[side]);
        profile_done(&sides->shown[0][side]);
        profile_done(&sides->shown[1][side]);
        profile_done(&sides->merged[side]);
    }
}

/* Twice over, so that all get the most decimals. */
static int align(struct comparison *comparison)
{
    struct profile *first = &comparison->runs[SIDE_AFTER].items[0];
    for (unsigned round = 0; round < 2; round++)
        SIDE_FOREACH(side)
    ARRAY_FOREACH(run, &comparison->runs[side])
        if (run != first && input_file_align(run, first) < 0)
            return -EINVAL;
    input_file_tell_decimals(first);
    return 0;
}

static int merge_side(const struct comparison *comparison, enum exhibit_side side, struct sides *sides)
{
    const size_t count = comparison->runs[side].count;
    struct profile *merged = &sides->merged[side];
    AUTO_TEXT struct text why = {0};
    sides->whole[side] = count > 1 ? merged : &comparison->runs[side].items[0];
    merged->event = count > 1 ? EVENT_UNKNOWN : merged->event;
    ARRAY_FOREACH(run, &comparison->runs[side]) {
        sides->lengths[side] += run->end - run->start;
        merged->decimals = run->decimals;
        if (count > 1 && profile_merge(merged, run, &why) < 0)
            return FAIL(-EINVAL, "among the runs of one side, %s", text_string(&why));
    }
    return 0;
}

/* A difference is of one view. Logical stacks against physical ones would show every async method as moved. */
static enum view_stacks stacks_to_compare(const struct presentation *presentation, const struct sides *sides)
{
    if (presentation->view.stacks != VIEW_STACKS_LOGICAL)
        return VIEW_STACKS_PHYSICAL;
    if (presentation->has_chosen_stacks ||
        logical_stacks_differ(sides->whole[SIDE_BEFORE]) == logical_stacks_differ(sides->whole[SIDE_AFTER]))
        return VIEW_STACKS_LOGICAL;
    message("only one of the two has awaiting callers, so their physical stacks are compared");
    return VIEW_STACKS_PHYSICAL;
}

static int measure_noise(const struct comparison *comparison, const struct sides *sides, struct view_options view,
                         struct exhibit *exhibit)
{
    AUTO(comparison_done) struct comparison views = {0};
    struct runs runs;
    SIDE_FOREACH(side)
    {
        view.peer = sides->whole[!side];
        ARRAY_FOREACH(run, &comparison->runs[side])
            if (ARRAY_PUSH(&views.runs[side], (struct profile){0}) < 0 ||
                gallery_apply_view(&view, run, &views.runs[side].items[views.runs[side].count - 1]) < 0)
                return -ENOMEM;
        runs.shown[side] = views.runs[side].items;
        runs.counts[side] = views.runs[side].count;
    }
    return run_noise_measure(exhibit, &runs) < 0 ? FAIL(-ENOMEM, "out of memory") : 0;
}

/* `which` is 0 for the chosen stacks, and 1 for the others. */
static int make_exhibit(const struct comparison *comparison, struct sides *sides, struct view_options view,
                        size_t which)
{
    struct exhibit *exhibit = &sides->exhibits[which];
    struct exhibit_runs runs[2];
    AUTO_TEXT struct text why = {0};
    SIDE_FOREACH(side)
    {
        view.peer = sides->whole[!side];
        if (gallery_apply_view(&view, sides->whole[side], &sides->shown[which][side]) < 0)
            return -EINVAL;
        runs[side] =
            (struct exhibit_runs){&sides->shown[which][side], sides->lengths[side], comparison->runs[side].count};
    }
    if (exhibit_init_comparison(exhibit, runs[SIDE_BEFORE], runs[SIDE_AFTER], comparison->scale, &why) < 0)
        return FAIL(-EINVAL, "%s", text_string(&why));
    exhibit->is_logical = view.stacks == VIEW_STACKS_LOGICAL;
    return runs[SIDE_BEFORE].count + runs[SIDE_AFTER].count > 2 ? measure_noise(comparison, sides, view, exhibit) : 0;
}

/* Returns an exit status. */
static int check(const struct presentation *presentation, const struct sides *sides)
{
    const struct profile *before = sides->whole[SIDE_BEFORE];
    const struct profile *after = sides->whole[SIDE_AFTER];
    const struct profile *const both[] = {before, after};
    if (before->event != after->event && before->event != EVENT_UNKNOWN && after->event != EVENT_UNKNOWN)
        return FAIL(STATUS_FAILURE, "the two measure different things (%s, %s): compare profiles of one kind",
                    event_kinds[before->event].title, event_kinds[after->event].title);
    if (presentation_check_roots(presentation, both, COUNT_OF(both)) < 0)
        return STATUS_USAGE;
    return presentation_check_labels(presentation, both, COUNT_OF(both)) ? STATUS_OK : STATUS_FAILURE;
}

int comparison_write(struct comparison *comparison, const struct presentation *presentation)
{
    AUTO(sides_done) struct sides sides = {0};
    if (align(comparison) < 0 || merge_side(comparison, SIDE_BEFORE, &sides) < 0 ||
        merge_side(comparison, SIDE_AFTER, &sides) < 0)
        return STATUS_FAILURE;
    const int status = check(presentation, &sides);
    if (status != STATUS_OK)
        return status;

    struct view_options view = presentation->view;
    struct exhibit *exhibit = &sides.exhibits[0];
    view.stacks = stacks_to_compare(presentation, &sides);
    view.marks = VIEW_MARKS_DROPPED;
    view.keeps_times = false;
    view.joins_lambdas = !view.has_raw_names;
    if (make_exhibit(comparison, &sides, view, 0) < 0)
        return STATUS_FAILURE;
    if (comparison->is_gate && exhibit->scale == SCALE_TOTAL && !view.focus)
        return FAIL(STATUS_USAGE, "--fail-above could never fail, as the two are scaled to the same total: add --scale "
                                  "none, or --focus");
    if (presentation_has_both_stacks(presentation, sides.whole[SIDE_BEFORE]) &&
        presentation_has_both_stacks(presentation, sides.whole[SIDE_AFTER])) {
        view.stacks = exhibit->is_logical ? VIEW_STACKS_PHYSICAL : VIEW_STACKS_LOGICAL;
        if (make_exhibit(comparison, &sides, view, 1) < 0)
            return STATUS_FAILURE;
        exhibit->other_stacks = &sides.exhibits[1];
    }
    comparison->growth = exhibit_growth(exhibit);
    comparison->is_noise = exhibit_growth_is_noise(exhibit);
    if (comparison->is_gate && exhibit->sides[SIDE_AFTER].total + exhibit->sides[SIDE_BEFORE].total == 0)
        return FAIL(STATUS_FAILURE, "no stack has a frame that matches --focus, so --fail-above has nothing to judge");
    return presentation_write_exhibits(presentation, exhibit, 1) < 0 ? STATUS_FAILURE : STATUS_OK;
}

void comparison_done(struct comparison *comparison)
{
    SIDE_FOREACH(side)
    {
        ARRAY_FOREACH(run, &comparison->runs[side])
            profile_done(run);
        ARRAY_DONE(&comparison->runs[side]);
    }
}
