#include "userspace/store/window_traces.h"

struct candidate {
    uint32_t value; /* the id of its string */
    uint64_t count;
};

static int compare_most_first(const void *left_pointer, const void *right_pointer)
{
    const struct candidate *left = left_pointer;
    const struct candidate *right = right_pointer;
    return left->count != right->count ? COMPARE(right->count, left->count) : COMPARE(left->value, right->value);
}

/* The id of the value's string, or 0. */
static uint32_t value_of(const struct profile *window, uint32_t labels, const char *name)
{
    const struct stored_label *label = profile_find_label(window, labels, name);
    return label ? label->value : 0;
}

/* For each string, whether it is among the values of that label with the most samples. The empty one always is. If
 * `kept_traces` is given, only their samples count. NULL for lack of memory. */
static bool *choose_values(const struct profile *window, const char *name, size_t max_count, const bool *kept_traces)
{
    const size_t count = window->strings.strings.count + 1;
    AUTO_FREE struct candidate *candidates = calloc(count, sizeof(*candidates));
    bool *is_kept = candidates ? calloc(count, sizeof(*is_kept)) : NULL;
    if (!is_kept)
        return NULL;
    ARRAY_FOREACH(sample, &window->samples) {
        const uint32_t value = value_of(window, sample->labels, name);
        if (value && (!kept_traces || kept_traces[value_of(window, sample->labels, LABEL_TRACE)]))
            candidates[value] = (struct candidate){value, candidates[value].count + sample->count};
    }
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (candidates[i].value)
            candidates[found++] = candidates[i];
    qsort(candidates, found, sizeof(*candidates), compare_most_first);
    for (size_t i = 0; i < MIN(found, max_count); i++)
        is_kept[candidates[i].value] = true;
    is_kept[0] = true;
    return is_kept;
}

/* Changes `*labels` to the set without the span, and without the trace unless that is kept. */
static int drop_ids(struct profile *window, bool keeps_trace, uint32_t *labels)
{
    const struct label_set set = window->label_sets.sets.items[*labels];
    struct stored_label kept[LABEL_MAX_PER_SAMPLE];
    size_t count = 0;
    for (size_t i = 0; i < set.count; i++) {
        const char *name = profile_string(window, set.labels[i].name);
        if (strcmp(name, LABEL_SPAN) != 0 && (keeps_trace || strcmp(name, LABEL_TRACE) != 0))
            kept[count++] = set.labels[i];
    }
    return label_sets_add(&window->label_sets, &window->strings, kept, count, labels);
}

int window_traces_thin(struct profile *window)
{
    AUTO_FREE bool *traces = choose_values(window, LABEL_TRACE, WINDOW_MAX_TRACES, NULL);
    AUTO_FREE bool *spans = traces ? choose_values(window, LABEL_SPAN, WINDOW_MAX_SPANS, traces) : NULL;
    AUTO_FREE uint32_t *places = calloc(window->samples.count + 1, sizeof(*places));
    if (!spans || !places)
        return -ENOMEM;
    /* Samples that now have the same labels become one. None moves to a later place, so it is done in place. */
    const size_t count = window->samples.count;
    window->samples.count = 0;
    hash_map_done(&window->sample_index);
    for (size_t i = 0; i < count; i++) {
        struct profile_sample sample = window->samples.items[i];
        const bool keeps_trace = traces[value_of(window, sample.labels, LABEL_TRACE)];
        const bool keeps_both = keeps_trace && spans[value_of(window, sample.labels, LABEL_SPAN)];
        window->quality.without_trace += keeps_both ? 0 : sample.count;
        if ((!keeps_both && drop_ids(window, keeps_trace, &sample.labels) < 0) ||
            profile_add_sample(window, sample) < 0)
            return -ENOMEM;
        places[i] = profile_find_sample(window, sample.labels, sample.stack);
    }
    ARRAY_FOREACH(moment, &window->moments)
        moment->sample = places[moment->sample];
    return 0;
}
