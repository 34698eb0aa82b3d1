#include "userspace/profile/excerpt.h"

struct copied_labels {
    uint64_t start;
    uint32_t id; /* + 1, once a sample has needed it */
};

struct copied_sample {
    uint64_t start;
    uint64_t count, amount;
    uint32_t index;
};

/* Each array is by the source's numbers. */
struct copier {
    struct profile *profile;
    const struct profile *source;
    const struct excerpt *excerpt;
    struct copied_labels *label_sets;
    struct copied_sample *samples;
    uint32_t *strings, *functions, *nodes; /* 0 until it is copied; a function's id + 1 */
    ARRAY(uint32_t) path;
};

static void copier_done(struct copier *copier)
{
    free(copier->label_sets);
    free(copier->samples);
    free(copier->strings);
    free(copier->functions);
    free(copier->nodes);
    ARRAY_DONE(&copier->path);
}

static bool copy_string(struct copier *copier, uint32_t *id)
{
    uint32_t *copy = &copier->strings[*id];
    if (*id && !*copy && string_table_intern(&copier->profile->strings, profile_string(copier->source, *id), copy) < 0)
        return false;
    *id = *copy;
    return true;
}

static int copy_labels(struct copier *copier, uint32_t *id)
{
    struct copied_labels *copy = &copier->label_sets[*id];
    if (!copy->id) {
        struct label texts[LABEL_MAX_PER_SAMPLE];
        struct stored_label kept[LABEL_MAX_PER_SAMPLE];
        const size_t count = profile_list_labels(copier->source, *id, texts);
        size_t kept_count = 0;
        if (copier->excerpt->reduce)
            copier->excerpt->reduce(copier->excerpt->context, texts, count);
        for (size_t i = 0; i < count; i++) {
            struct stored_label label = copier->source->label_sets.sets.items[*id].labels[i];
            if (!texts[i].value)
                continue;
            if (!copy_string(copier, &label.name) || !copy_string(copier, &label.value) ||
                !copy_string(copier, &label.unit))
                return -ENOMEM;
            kept[kept_count++] = label;
        }
        if (label_sets_add(&copier->profile->label_sets, &copier->profile->strings, kept, kept_count, &copy->id) < 0)
            return -ENOMEM;
        copy->id++;
    }
    *id = copy->id - 1;
    return 0;
}

static int copy_function(struct copier *copier, uint32_t *id)
{
    uint32_t *copy = &copier->functions[*id];
    if (!*copy) {
        struct profile_function function = copier->source->functions.items[*id];
        if (copier->excerpt->drops_raw_names && !profile_is_inlined(copier->source, &function))
            function.raw_name = 0;
        if (!copy_string(copier, &function.name) || !copy_string(copier, &function.raw_name) ||
            !copy_string(copier, &function.module) || !copy_string(copier, &function.file) ||
            profile_intern_function(copier->profile, &function, copy) < 0)
            return -ENOMEM;
        ++*copy;
    }
    *id = *copy - 1;
    return 0;
}

static int copy_stack(struct copier *copier, uint32_t *stack)
{
    const struct stack_tree *tree = &copier->source->tree;
    uint32_t node = *stack;
    for (; node && !copier->nodes[node]; node = stack_tree_node(tree, node).parent)
        if (ARRAY_PUSH(&copier->path, node) < 0)
            return -ENOMEM;
    for (*stack = copier->nodes[node]; copier->path.count > 0; copier->nodes[node] = *stack) {
        node = copier->path.items[--copier->path.count];
        uint32_t function = stack_tree_node(tree, node).frame;
        if (copy_function(copier, &function) < 0 || stack_tree_descend(&copier->profile->tree, stack, function) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool is_wanted(const struct copier *copier, const struct profile_moment *moment)
{
    const uint64_t start = copier->samples[moment->sample].start;
    return start != EXCERPT_NEVER && moment->time >= start &&
           (!copier->excerpt->until || moment->time < copier->excerpt->until) && (moment->count || moment->amount);
}

static void add_up_moments(struct copier *copier)
{
    const struct profile *source = copier->source;
    const struct excerpt *excerpt = copier->excerpt;
    for (uint32_t id = 0; excerpt->find_start && id < source->label_sets.sets.count; id++) {
        struct label labels[LABEL_MAX_PER_SAMPLE];
        copier->label_sets[id].start =
            excerpt->find_start(excerpt->context, labels, profile_list_labels(source, id, labels));
    }
    for (size_t i = 0; i < source->samples.count; i++)
        copier->samples[i].start = copier->label_sets[source->samples.items[i].labels].start;
    ARRAY_FOREACH(moment, &source->moments) {
        if (is_wanted(copier, moment)) {
            copier->samples[moment->sample].count += moment->count;
            copier->samples[moment->sample].amount += moment->amount;
        }
    }
}

/* Gives whether there were any. */
static int copy_samples(struct copier *copier)
{
    bool has_samples = false;
    for (size_t i = 0; i < copier->source->samples.count; i++) {
        struct copied_sample *copy = &copier->samples[i];
        const struct profile_sample *whole = &copier->source->samples.items[i];
        struct profile_sample sample = {whole->labels, whole->stack, copy->count, copy->amount};
        if (!sample.count && !sample.amount)
            continue;
        if (copy_labels(copier, &sample.labels) < 0 || copy_stack(copier, &sample.stack) < 0 ||
            profile_add_sample(copier->profile, sample) < 0)
            return -ENOMEM;
        copy->index = profile_find_sample(copier->profile, sample.labels, sample.stack);
        has_samples = true;
    }
    return has_samples;
}

int excerpt_add(struct profile *profile, const struct profile *source, const struct excerpt *excerpt)
{
    AUTO(copier_done)
    struct copier copier = {
        .profile = profile,
        .source = source,
        .excerpt = excerpt,
        .label_sets = calloc(source->label_sets.sets.count + 1, sizeof(*copier.label_sets)),
        .samples = calloc(source->samples.count + 1, sizeof(*copier.samples)),
        .strings = calloc(source->strings.strings.count + 1, sizeof(*copier.strings)),
        .functions = calloc(source->functions.count + 1, sizeof(*copier.functions)),
        .nodes = calloc(source->tree.nodes.count + 1, sizeof(*copier.nodes)),
    };
    if (!copier.label_sets || !copier.samples || !copier.strings || !copier.functions || !copier.nodes)
        return -ENOMEM;
    add_up_moments(&copier);
    const int result = copy_samples(&copier);
    if (result <= 0)
        return result;
    for (size_t i = 0; excerpt->keeps_times && i < source->moments.count; i++) {
        struct profile_moment moment = source->moments.items[i];
        if (!is_wanted(&copier, &moment))
            continue;
        moment.sample = copier.samples[moment.sample].index;
        if (ARRAY_PUSH(&profile->moments, moment) < 0)
            return -ENOMEM;
    }
    profile_cover(profile, 0, 0, source->period);
    return profile_copy_packages(profile, source) < 0 ? -ENOMEM : 1;
}
