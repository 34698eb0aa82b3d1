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
    struct profile_function function = {.kind = (uint16_t)name->kind, .is_placeholder = name->is_placeholder};
    if (string_table_intern(&profile->strings, text_string(&name->display), &function.name) < 0 ||
        string_table_intern(&profile->strings, text_string(&name->raw), &function.raw_name) < 0 ||
        string_table_intern(&profile->strings, text_string(&name->module), &function.module) < 0 ||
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
        profile->samples.items[found - 1].nanoseconds += sample.nanoseconds;
        return 0;
    }
    if (ARRAY_PUSH(&profile->samples, sample) < 0)
        return -ENOMEM;
    return hash_map_set_number(&profile->sample_index, key, profile->samples.count);
}

void profile_cover(struct profile *profile, uint64_t start, uint64_t end, uint64_t period)
{
    profile->start = profile->start ? MIN(profile->start, start) : start;
    profile->end = MAX(profile->end, end);
    profile->has_mixed_rates |= profile->period && profile->period != period;
    profile->period = profile->period ? MIN(profile->period, period) : period;
}

int profile_count_unnamed(const struct profile *profile, uint64_t *ret_count)
{
    AUTO_FREE bool *has_unnamed = calloc(profile->tree.nodes.count + 1, sizeof(*has_unnamed));
    if (!has_unnamed)
        return -ENOMEM;
    for (uint32_t node = 1; node <= profile->tree.nodes.count; node++) {
        const struct profile_function *leaf = profile_leaf(profile, node);
        has_unnamed[node] = has_unnamed[stack_tree_node(&profile->tree, node).parent] ||
                            (leaf->kind == FRAME_MANAGED && leaf->is_placeholder);
    }
    *ret_count = 0;
    ARRAY_FOREACH(sample, &profile->samples)
        *ret_count += has_unnamed[sample->stack] ? sample->count : 0;
    return 0;
}

void profile_done(struct profile *profile)
{
    string_table_done(&profile->strings);
    ARRAY_DONE(&profile->functions);
    ARRAY_DONE(&profile->label_sets);
    ARRAY_DONE(&profile->samples);
    stack_tree_done(&profile->tree);
    hash_map_done(&profile->function_index);
    hash_map_done(&profile->label_index);
    hash_map_done(&profile->sample_index);
    *profile = (struct profile){0};
}
