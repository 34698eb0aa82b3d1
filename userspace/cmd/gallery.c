#include "userspace/cmd/gallery.h"

#include "userspace/support/message.h"

int gallery_apply_view(const struct view_options *view, const struct profile *profile, struct profile *shown)
{
    AUTO_TEXT struct text why = {0};
    const int result = view_apply(profile, view, shown, &why);
    return result < 0 ? FAIL(result, "%s", text_string(&why)) : 0;
}

static int make_exhibit(const struct view_options *view, const struct profile *profile, struct profile *shown,
                        struct exhibit *exhibit)
{
    const int result = gallery_apply_view(view, profile, shown);
    if (result < 0)
        return result;
    if (exhibit_init(exhibit, shown) < 0)
        return FAIL(-ENOMEM, "out of memory");
    exhibit->is_logical = view->stacks == VIEW_STACKS_LOGICAL;
    return 0;
}

static bool is_plain(const struct view_options *view)
{
    return view->root_count == 0 && !view->has_raw_names && view->lines == VIEW_LINES_DROPPED && !view->hide &&
           view->stacks == VIEW_STACKS_LOGICAL && view->marks == VIEW_MARKS_DROPPED && view->drops_idle;
}

/* They depend on which samples are chosen, and not on how those are shown. */
static int add_findings(struct exhibit *exhibit, struct gallery_options options, const struct profile *profile)
{
    const struct view_options *view = options.view;
    const struct view_options plain = {.stacks = VIEW_STACKS_LOGICAL,
                                       .filter = view->filter,
                                       .may_be_foreign = view->may_be_foreign,
                                       .keeps_label = view->keeps_label,
                                       .keeps_times = true,
                                       .drops_idle = true,
                                       .since = view->since,
                                       .until = view->until};
    AUTO(profile_done) struct profile shown = {0};
    const int result = is_plain(view) ? 0 : gallery_apply_view(&plain, profile, &shown);
    if (result == 0 && findings_find(&exhibit->findings, is_plain(view) ? exhibit->stacks : &shown, options.source) < 0)
        return FAIL(-ENOMEM, "out of memory");
    return result;
}

int gallery_add(struct gallery *gallery, struct gallery_options options, const struct profile *profile)
{
    const size_t index = gallery->count++;
    struct exhibit *exhibit = &gallery->exhibits[index];
    struct view_options view = *options.view;
    int result = make_exhibit(&view, profile, &gallery->shown[index], exhibit);
    if (result == 0 && options.wants_both_stacks) {
        view.stacks = exhibit->is_logical ? VIEW_STACKS_PHYSICAL : VIEW_STACKS_LOGICAL;
        exhibit->other_stacks = &gallery->other_stacks[index];
        result = make_exhibit(&view, profile, &gallery->shown_otherwise[index], &gallery->other_stacks[index]);
    }
    /* Whoever gives --focus is past asking what is wrong, and a part has other shares than the whole. */
    if (result == 0 && options.wants_findings && !view.focus && profile->event != EVENT_UNKNOWN)
        result = add_findings(exhibit, options, profile);
    return result;
}

void gallery_done(struct gallery *gallery)
{
    for (size_t i = 0; i < gallery->count; i++) {
        exhibit_done(&gallery->exhibits[i]);
        exhibit_done(&gallery->other_stacks[i]);
        profile_done(&gallery->shown[i]);
        profile_done(&gallery->shown_otherwise[i]);
    }
}
