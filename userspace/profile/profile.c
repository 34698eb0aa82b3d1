#include "userspace/profile/profile.h"

#include <fnmatch.h>

const char *label_name(enum label label)
{
    static const char *const names[LABEL_COUNT] = {"service", "pid",       "thread", "host",
                                                   "unit",    "container", "pod",    "runtime"};
    return names[label];
}

enum label label_find(const char *name)
{
    enum label label = 0;
    while (label < LABEL_COUNT && strcmp(name, label_name(label)) != 0)
        label++;
    return label;
}

bool label_matches(const char *pattern, const char *value)
{
    return value && value[0] && (strcmp(pattern, value) == 0 || fnmatch(pattern, value, 0) == 0);
}

/* Finds `record` among `records`, or notes that it is about to be appended and gives `count`. Records with one hash
 * take consecutive keys. */
static int index_record(struct hash_map *index, const void *records, size_t count, const void *record, size_t size,
                        uint32_t *ret_id)
{
    uint64_t key = hash_bytes(record, size, 0);
    for (uint64_t found; (found = hash_map_number(index, key)); key++) {
        if (memcmp((const char *)records + (found - 1) * size, record, size) == 0) {
            *ret_id = (uint32_t)found - 1;
            return 0;
        }
    }
    *ret_id = (uint32_t)count;
    return hash_map_set_number(index, key, count + 1);
}

int profile_add_function(struct profile *profile, const struct frame_name *name, uint32_t *ret_id)
{
    struct profile_function function = {
        .kind = (uint16_t)name->kind, .is_placeholder = name->is_placeholder, .line = name->line};
    if (string_table_intern(&profile->strings, text_string(&name->display), &function.name) < 0 ||
        string_table_intern(&profile->strings, text_string(&name->raw), &function.raw_name) < 0 ||
        string_table_intern(&profile->strings, text_string(&name->module), &function.module) < 0 ||
        string_table_intern(&profile->strings, text_string(&name->file), &function.file) < 0 ||
        ARRAY_RESERVE(&profile->functions, profile->functions.count + 1) < 0 ||
        index_record(&profile->function_index, profile->functions.items, profile->functions.count, &function,
                     sizeof(function), ret_id) < 0)
        return -ENOMEM;
    return *ret_id == profile->functions.count ? ARRAY_PUSH(&profile->functions, function) : 0;
}

int profile_add_labels(struct profile *profile, const char *const values[LABEL_COUNT], uint32_t *ret_id)
{
    struct profile_labels labels;
    for (enum label label = 0; label < LABEL_COUNT; label++)
        if (string_table_intern(&profile->strings, values[label] ? values[label] : "", &labels.values[label]) < 0)
            return -ENOMEM;
    if (ARRAY_RESERVE(&profile->label_sets, profile->label_sets.count + 1) < 0 ||
        index_record(&profile->label_index, profile->label_sets.items, profile->label_sets.count, &labels,
                     sizeof(labels), ret_id) < 0)
        return -ENOMEM;
    return *ret_id == profile->label_sets.count ? ARRAY_PUSH(&profile->label_sets, labels) : 0;
}

int profile_add_sample(struct profile *profile, struct profile_sample sample)
{
    const uint64_t key = (uint64_t)sample.labels << 32 | sample.stack;
    const uint64_t found = hash_map_number(&profile->sample_index, key);
    if (found) {
        profile->samples.items[found - 1].count += sample.count;
        profile->samples.items[found - 1].amount += sample.amount;
        return 0;
    }
    if (ARRAY_PUSH(&profile->samples, sample) < 0)
        return -ENOMEM;
    return hash_map_set_number(&profile->sample_index, key, profile->samples.count);
}

int profile_add_sample_at(struct profile *profile, struct profile_sample sample, uint64_t time)
{
    if (ARRAY_RESERVE(&profile->moments, profile->moments.count + 1) < 0 || profile_add_sample(profile, sample) < 0)
        return -ENOMEM;
    const uint64_t found = hash_map_number(&profile->sample_index, (uint64_t)sample.labels << 32 | sample.stack);
    return ARRAY_PUSH(&profile->moments,
                      (struct profile_moment){time, sample.amount, (uint32_t)found - 1, (uint32_t)sample.count});
}

int profile_add_comment(struct profile *profile, const char *text)
{
    uint32_t id;
    return string_table_intern(&profile->strings, text, &id) < 0 ? -ENOMEM : ARRAY_PUSH(&profile->comments, id);
}

static int copy_function(struct profile *profile, const struct profile *other, const struct profile_function *function,
                         struct frame_name *name, uint32_t *ret_id)
{
    frame_name_clear(name);
    name->kind = function->kind;
    name->is_placeholder = function->is_placeholder;
    name->line = function->line;
    text_add(&name->display, profile_string(other, function->name));
    text_add(&name->raw, profile_string(other, function->raw_name));
    text_add(&name->module, profile_string(other, function->module));
    text_add(&name->file, profile_string(other, function->file));
    return profile_add_function(profile, name, ret_id);
}

int profile_graft(struct profile *profile, const struct profile *other, bool is_by_name, uint32_t *nodes)
{
    AUTO_FREE uint32_t *functions = calloc(other->functions.count + 1, sizeof(*functions));
    AUTO(frame_name_done) struct frame_name name = {0};
    AUTO(hash_map_done) struct hash_map by_name = {0};
    int result = functions ? 0 : -ENOMEM;
    for (size_t i = 0; is_by_name && i < profile->functions.count && result == 0; i++) {
        const struct profile_function *function = &profile->functions.items[i];
        result = hash_map_set_number(&by_name, (uint64_t)function->line << 32 | function->name, i + 1);
    }
    for (size_t i = 0; i < other->functions.count && result == 0; i++) {
        const struct profile_function *function = &other->functions.items[i];
        uint32_t name_id;
        if (string_table_intern(&profile->strings, profile_string(other, function->name), &name_id) < 0)
            return -ENOMEM;
        const uint64_t known = hash_map_number(&by_name, (uint64_t)function->line << 32 | name_id);
        functions[i] = (uint32_t)known - 1;
        if (!known)
            result = copy_function(profile, other, function, &name, &functions[i]);
    }
    return result < 0 ? result : stack_tree_graft(&profile->tree, &other->tree, functions, nodes);
}

static uint64_t amount_of_one_count(const struct profile *profile)
{
    return profile_is_in_amounts(profile) ? 1 : profile->period;
}

static int merge_samples(struct profile *profile, const struct profile *other)
{
    AUTO_FREE uint32_t *nodes = calloc(other->tree.nodes.count + 1, sizeof(*nodes));
    AUTO_FREE uint32_t *label_sets = calloc(other->label_sets.count + 1, sizeof(*label_sets));
    int result = nodes && label_sets ? profile_graft(profile, other, false, nodes) : -ENOMEM;
    for (uint32_t i = 0; i < other->label_sets.count && result == 0; i++) {
        const char *values[LABEL_COUNT];
        for (enum label label = 0; label < LABEL_COUNT; label++)
            values[label] = profile_label(other, i, label);
        result = profile_add_labels(profile, values, &label_sets[i]);
    }
    for (size_t i = 0; i < other->samples.count && result == 0; i++) {
        const struct profile_sample *sample = &other->samples.items[i];
        const uint64_t amount =
            other->event == EVENT_UNKNOWN ? sample->count * amount_of_one_count(profile) : sample->amount;
        result = profile_add_sample(
            profile, (struct profile_sample){label_sets[sample->labels], nodes[sample->stack], sample->count, amount});
    }
    return result;
}

/* An upper bound of every count and amount that the profile's samples could come to, at `period`. */
static double magnitude(const struct profile *profile, uint64_t period)
{
    double sum = 0;
    ARRAY_FOREACH(sample, &profile->samples)
        sum +=
            (double)sample->amount + (double)sample->count * (profile->event == EVENT_UNKNOWN ? (double)period + 1 : 1);
    return sum;
}

int profile_merge(struct profile *profile, const struct profile *other)
{
    if (magnitude(profile, other->period) + magnitude(other, profile->period) >= (double)PROFILE_MAX_TOTAL)
        return -EFBIG;
    if (profile->event == EVENT_UNKNOWN) {
        profile->event = other->event;
        ARRAY_FOREACH(sample, &profile->samples)
            sample->amount = sample->count * amount_of_one_count(other);
    }
    if (other->event != EVENT_UNKNOWN && other->event != profile->event)
        return -EXDEV;
    profile_cover(profile, other->start, other->end, other->period);
    profile->has_mixed_rates |= other->has_mixed_rates;
    ARRAY_FOREACH(comment, &other->comments)
        if (profile_add_comment(profile, profile_string(other, *comment)) < 0)
            return -ENOMEM;
    return merge_samples(profile, other);
}

int profile_raise_decimals(struct profile *profile, unsigned decimals)
{
    for (; profile->decimals < decimals; profile->decimals++) {
        if (profile->event != EVENT_UNKNOWN)
            return -EDOM;
        if (profile_count_samples(profile) > PROFILE_MAX_TOTAL / 10)
            return -EFBIG;
        ARRAY_FOREACH(sample, &profile->samples)
            sample->count *= 10;
    }
    return 0;
}

void profile_cover(struct profile *profile, uint64_t start, uint64_t end, uint64_t period)
{
    profile->start = profile->start && start ? MIN(profile->start, start) : MAX(profile->start, start);
    profile->end = MAX(profile->end, end);
    profile->has_mixed_rates |= profile->period && period && profile->period != period;
    profile->period = profile->period && period ? MIN(profile->period, period) : MAX(profile->period, period);
}

typedef bool node_test_fn(const struct profile *profile, uint32_t node);

/* Counts the samples whose stack has a node that passes the test. */
static int count_through(const struct profile *profile, node_test_fn *passes, uint64_t *ret_count)
{
    AUTO_FREE bool *has_one = calloc(profile->tree.nodes.count + 1, sizeof(*has_one));
    if (!has_one)
        return -ENOMEM;
    for (uint32_t node = 1; node <= profile->tree.nodes.count; node++)
        has_one[node] = has_one[stack_tree_node(&profile->tree, node).parent] || passes(profile, node);
    *ret_count = 0;
    ARRAY_FOREACH(sample, &profile->samples)
        *ret_count += has_one[sample->stack] ? sample->count : 0;
    return 0;
}

static bool is_unnamed(const struct profile *profile, uint32_t node)
{
    const struct profile_function *leaf = profile_leaf(profile, node);
    return leaf->kind == FRAME_MANAGED && leaf->is_placeholder;
}

int profile_count_unnamed(const struct profile *profile, uint64_t *ret_count)
{
    return count_through(profile, is_unnamed, ret_count);
}

static bool is_truncated(const struct profile *profile, uint32_t node)
{
    return stack_tree_node(&profile->tree, node).parent == 0 &&
           string_after(profile_string(profile, profile_leaf(profile, node)->name), "[truncated");
}

int profile_count_truncated(const struct profile *profile, uint64_t *ret_count)
{
    return count_through(profile, is_truncated, ret_count);
}

uint64_t profile_count_samples(const struct profile *profile)
{
    uint64_t count = 0;
    ARRAY_FOREACH(sample, &profile->samples)
        count += sample->count;
    return count;
}

static int compare_samples(const void *left_pointer, const void *right_pointer)
{
    const struct profile_sample *left = left_pointer;
    const struct profile_sample *right = right_pointer;
    return left->labels != right->labels ? COMPARE(left->labels, right->labels) : COMPARE(left->stack, right->stack);
}

void profile_sort_samples(struct profile *profile)
{
    ARRAY_SORT(&profile->samples, compare_samples);
    hash_map_done(&profile->sample_index);
}

void profile_done(struct profile *profile)
{
    string_table_done(&profile->strings);
    ARRAY_DONE(&profile->functions);
    ARRAY_DONE(&profile->label_sets);
    ARRAY_DONE(&profile->samples);
    ARRAY_DONE(&profile->moments);
    ARRAY_DONE(&profile->comments);
    process_table_done(&profile->processes);
    stack_tree_done(&profile->tree);
    hash_map_done(&profile->function_index);
    hash_map_done(&profile->label_index);
    hash_map_done(&profile->sample_index);
    *profile = (struct profile){0};
}
