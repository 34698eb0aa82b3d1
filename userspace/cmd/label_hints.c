#include "userspace/cmd/label_hints.h"

#include "userspace/support/message.h"

#define MAX_EXAMPLES 6U

/* Distinct values of one label. There is room for one more than is shown, which tells that there are more. */
struct examples {
    const char *values[MAX_EXAMPLES + 1];
    size_t count;
};

static struct examples find_examples(const char *name, const struct profile *const *profiles, size_t count)
{
    struct examples examples = {0};
    for (size_t i = 0; i < count; i++) {
        const struct profile *profile = profiles[i];
        for (uint32_t set = 0; set < profile->label_sets.sets.count && examples.count <= MAX_EXAMPLES; set++) {
            const char *value = profile_label(profile, set, name);
            size_t index = 0;
            while (index < examples.count && strcmp(examples.values[index], value) != 0)
                index++;
            if (value[0] && index == examples.count)
                examples.values[examples.count++] = value;
        }
    }
    return examples;
}

static void add_examples(const char *name, const struct profile *const *profiles, size_t count, struct text *out)
{
    const struct examples examples = find_examples(name, profiles, count);
    text_printf(out, examples.count > 0 ? "; %s is" : "; none has the label %s", name);
    for (size_t i = 0; i < MIN(examples.count, MAX_EXAMPLES); i++)
        text_printf(out, "%s '%.200s'", i > 0 ? "," : "", examples.values[i]);
    if (examples.count > MAX_EXAMPLES)
        text_add(out, " and more");
}

bool label_hints_check_filter(const struct label_filter *filter, const char *option,
                              const struct profile *const *profiles, size_t count)
{
    if (filter->count == 0)
        return true;
    for (size_t i = 0; i < count; i++)
        for (uint32_t set = 0; set < profiles[i]->label_sets.sets.count; set++)
            if (label_filter_matches_set(filter, profiles[i], set))
                return true;
    AUTO_TEXT struct text line = {0};
    label_filter_describe(filter, &line);
    for (size_t i = 0; i < filter->count; i++)
        if (!label_find(filter->conditions, i, filter->conditions[i].name))
            add_examples(filter->conditions[i].name, profiles, count, &line);
    message("no sample matches %s%s", option, text_string(&line));
    return false;
}

#define TOO_LATE " have no endpoint, trace or span, as the runtime reports them after the request has moved on: "

const char *label_hints_lack_of_requests(enum event_kind kind)
{
    if (kind == EVENT_ALLOC)
        return "allocations" TOO_LATE "use --focus on the handler";
    if (kind == EVENT_GC)
        return "collections" TOO_LATE "use --focus on the handler";
    return "exceptions have an endpoint, trace or span only if `dnprof profile` was given such a label in --by or "
           "--where, "
           "without --event calls, and only from .NET 9 on";
}

static bool is_too_late(const struct profile *profile, const char *name)
{
    return EVENT_BIT(profile->event) & EVENT_KINDS_OF_RUNTIME &&
           find_examples(name, &profile, 1).count == 0; /* another tool's may have it */
}

void label_hints_tell_of_requests(const struct view_options *view, const struct profile *const *profiles, size_t count)
{
    for (size_t rank = 0; rank < LABEL_OWN_COUNT; rank++) {
        const char *name = label_own_names[rank];
        if (!label_is_of_request(name) || !view_needs_label(view, name))
            continue;
        for (size_t i = 0; i < count; i++) {
            if (is_too_late(profiles[i], name)) {
                message("%s", label_hints_lack_of_requests(profiles[i]->event));
                return;
            }
        }
        if (!label_find(view->filter.conditions, view->filter.count, name) &&
            find_examples(name, profiles, count).count == 0)
            message("no sample has the label %s", name);
    }
}
