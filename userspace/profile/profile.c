#include "userspace/profile/profile.h"

#define TOO_MANY "the counts add up to more than 63 bits hold"

int profile_intern_function(struct profile *profile, const struct profile_function *function, uint32_t *ret_id)
{
    if (ARRAY_RESERVE(&profile->functions, profile->functions.count + 1) < 0 ||
        hash_map_index_record(&profile->function_index, profile->functions.items, profile->functions.count, function,
                              sizeof(*function), ret_id) < 0)
        return -ENOMEM;
    return *ret_id == profile->functions.count ? ARRAY_PUSH(&profile->functions, *function) : 0;
}

int profile_add_function(struct profile *profile, const struct frame_name *name, uint32_t *ret_id)
{
    struct profile_function function = {.kind = (uint16_t)name->kind,
                                        .is_placeholder = name->is_placeholder,
                                        .is_awaiting = name->is_awaiting,
                                        .line = name->line};
    if (string_table_intern(&profile->strings, text_string(&name->display), &function.name) < 0 ||
        string_table_intern(&profile->strings, text_string(&name->raw), &function.raw_name) < 0 ||
        string_table_intern(&profile->strings, text_string(&name->module), &function.module) < 0 ||
        string_table_intern(&profile->strings, text_string(&name->file), &function.file) < 0)
        return -ENOMEM;
    return profile_intern_function(profile, &function, ret_id);
}

int profile_add_labels(struct profile *profile, const struct label *labels, size_t count, uint32_t *ret_id)
{
    struct stored_label stored[LABEL_MAX_PER_SAMPLE];
    size_t stored_count = 0;
    if (count > COUNT_OF(stored))
        return -E2BIG;
    for (size_t i = 0; i < count; i++) {
        if (!labels[i].value || !labels[i].value[0])
            continue;
        struct stored_label *label = &stored[stored_count++];
        *label = (struct stored_label){0};
        if (string_table_intern(&profile->strings, labels[i].name, &label->name) < 0 ||
            string_table_intern(&profile->strings, labels[i].value, &label->value) < 0)
            return -ENOMEM;
    }
    return label_sets_add(&profile->label_sets, &profile->strings, stored, stored_count, ret_id);
}

size_t profile_list_labels(const struct profile *profile, uint32_t labels, struct label ret_list[LABEL_MAX_PER_SAMPLE])
{
    const struct label_set *set = &profile->label_sets.sets.items[labels];
    for (size_t i = 0; i < set->count; i++)
        ret_list[i] =
            (struct label){profile_string(profile, set->labels[i].name), profile_string(profile, set->labels[i].value)};
    return set->count;
}

const struct stored_label *profile_find_label(const struct profile *profile, uint32_t labels, const char *name)
{
    const struct label_set *set = &profile->label_sets.sets.items[labels];
    for (size_t i = set->count; i-- > 0;)
        if (strcmp(profile_string(profile, set->labels[i].name), name) == 0)
            return &set->labels[i];
    return NULL;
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

uint32_t profile_find_sample(const struct profile *profile, uint32_t labels, uint32_t stack)
{
    return (uint32_t)hash_map_number(&profile->sample_index, (uint64_t)labels << 32 | stack) - 1;
}

int profile_add_sample_at(struct profile *profile, struct profile_sample sample, uint64_t time)
{
    if (ARRAY_RESERVE(&profile->moments, profile->moments.count + 1) < 0 || profile_add_sample(profile, sample) < 0)
        return -ENOMEM;
    const uint32_t index = profile_find_sample(profile, sample.labels, sample.stack);
    return ARRAY_PUSH(&profile->moments, (struct profile_moment){time, sample.count, sample.amount, index});
}

int profile_add_quality_comment(struct profile *profile)
{
    AUTO_TEXT struct text line = {0};
    quality_describe(&profile->quality, &line);
    const int result = profile_add_comment(profile, text_string(&line));
    text_clear(&line);
    quality_describe_labels(&profile->quality, &line);
    return result < 0 || line.length == 0 ? result : profile_add_comment(profile, text_string(&line));
}

static int add_package(struct profile *profile, const char *package, const char *module)
{
    AUTO_TEXT struct text printable = {0};
    uint32_t package_id;
    uint32_t module_id;
    text_add_printable(&printable, package);
    if (!package[0] || !module[0] || profile->package_by_module.count >= PROFILE_MAX_PACKAGES)
        return 0;
    if (string_table_intern(&profile->strings, text_string(&printable), &package_id) < 0 ||
        string_table_intern(&profile->strings, module, &module_id) < 0)
        return -ENOMEM;
    return hash_map_set_number(&profile->package_by_module, module_id, package_id);
}

int profile_add_comment(struct profile *profile, const char *text)
{
    const char *names = string_after(text, PROFILE_PACKAGE_COMMENT);
    if (names && strchr(names, ' ')) {
        AUTO_FREE char *package = strndup(names, strcspn(names, " "));
        return package ? add_package(profile, package, strchr(names, ' ') + 1) : -ENOMEM;
    }
    uint32_t id;
    return string_table_intern(&profile->strings, text, &id) < 0 ? -ENOMEM : ARRAY_PUSH(&profile->comments, id);
}

int profile_copy_packages(struct profile *profile, const struct profile *other)
{
    HASH_MAP_FOREACH(slot, &other->package_by_module)
        if (add_package(profile, profile_string(other, (uint32_t)slot->number),
                        profile_string(other, (uint32_t)slot->key)) < 0)
            return -ENOMEM;
    return 0;
}

static int copy_function(struct profile *profile, const struct profile *other, const struct profile_function *function,
                         struct frame_name *name, uint32_t *ret_id)
{
    frame_name_clear(name);
    name->kind = function->kind;
    name->is_placeholder = function->is_placeholder;
    name->is_awaiting = function->is_awaiting;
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
    int result = functions ? profile_copy_packages(profile, other) : -ENOMEM;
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

static int copy_labels(struct profile *profile, const struct profile *other, const struct label_set *set,
                       uint32_t *ret_id)
{
    struct stored_label labels[LABEL_MAX_PER_SAMPLE];
    for (size_t i = 0; i < set->count; i++) {
        labels[i] = set->labels[i];
        if (string_table_intern(&profile->strings, profile_string(other, labels[i].name), &labels[i].name) < 0 ||
            string_table_intern(&profile->strings, profile_string(other, labels[i].value), &labels[i].value) < 0 ||
            string_table_intern(&profile->strings, profile_string(other, labels[i].unit), &labels[i].unit) < 0)
            return -ENOMEM;
    }
    return label_sets_add(&profile->label_sets, &profile->strings, labels, set->count, ret_id);
}

static int merge_samples(struct profile *profile, const struct profile *other)
{
    const bool keeps_times = !profile_lacks_times(profile) && !profile_lacks_times(other);
    AUTO_FREE uint32_t *nodes = calloc(other->tree.nodes.count + 1, sizeof(*nodes));
    AUTO_FREE uint32_t *label_sets = calloc(other->label_sets.sets.count + 1, sizeof(*label_sets));
    int result = nodes && label_sets ? profile_graft(profile, other, false, nodes) : -ENOMEM;
    for (uint32_t i = 0; i < other->label_sets.sets.count && result == 0; i++)
        result = copy_labels(profile, other, &other->label_sets.sets.items[i], &label_sets[i]);
    for (size_t i = 0; i < other->samples.count && result == 0; i++) {
        const struct profile_sample *sample = &other->samples.items[i];
        const uint64_t amount =
            other->event == EVENT_UNKNOWN ? sample->count * amount_of_one_count(profile) : sample->amount;
        result = profile_add_sample(
            profile, (struct profile_sample){label_sets[sample->labels], nodes[sample->stack], sample->count, amount});
    }
    if (!keeps_times)
        ARRAY_DONE(&profile->moments);
    for (size_t i = 0; keeps_times && i < other->moments.count && result == 0; i++) {
        struct profile_moment moment = other->moments.items[i];
        const struct profile_sample *sample = &other->samples.items[moment.sample];
        moment.sample = profile_find_sample(profile, label_sets[sample->labels], nodes[sample->stack]);
        result = ARRAY_PUSH(&profile->moments, moment);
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

int profile_merge(struct profile *profile, const struct profile *other, struct text *why)
{
    if (magnitude(profile, other->period) + magnitude(other, profile->period) >= (double)PROFILE_MAX_TOTAL)
        return EXPLAIN(why, -EOVERFLOW, TOO_MANY);
    if (profile->event == EVENT_UNKNOWN) {
        profile->event = other->event;
        ARRAY_FOREACH(sample, &profile->samples)
            sample->amount = sample->count * amount_of_one_count(other);
    }
    if (other->event != EVENT_UNKNOWN && other->event != profile->event)
        return EXPLAIN(why, -EINVAL, "the two measure different things (%s, %s)", event_kinds[profile->event].title,
                       event_kinds[other->event].title);
    profile_cover(profile, other->start, other->end, other->period);
    profile->has_mixed_rates |= other->has_mixed_rates;
    ARRAY_FOREACH(comment, &other->comments)
        if (profile_add_comment(profile, profile_string(other, *comment)) < 0)
            return EXPLAIN(why, -ENOMEM, "out of memory");
    return merge_samples(profile, other) < 0 ? EXPLAIN(why, -ENOMEM, "out of memory") : 0;
}

int profile_raise_decimals(struct profile *profile, unsigned decimals, struct text *why)
{
    for (; profile->decimals < decimals; profile->decimals++) {
        if (profile->event != EVENT_UNKNOWN)
            return EXPLAIN(why, -EINVAL,
                           "counts with fractions go only with other bare counts: write the other file as folded text");
        if (profile_count_samples(profile) > PROFILE_MAX_TOTAL / 10)
            return EXPLAIN(why, -EOVERFLOW, TOO_MANY);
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
    return leaf->kind == FRAME_MANAGED && leaf->is_placeholder && !leaf->is_awaiting;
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

uint64_t profile_count_labelled(const struct profile *profile, const char *name)
{
    uint64_t count = 0;
    ARRAY_FOREACH(sample, &profile->samples)
        count += profile_find_label(profile, sample->labels, name) ? sample->count : 0;
    return count;
}

bool profile_is_of_job(const struct profile *profile)
{
    ARRAY_FOREACH(comment, &profile->comments)
        if (strcmp(profile_string(profile, *comment), PROFILE_JOB_COMMENT) == 0)
            return true;
    return false;
}

bool profile_has_awaiting_frames(const struct profile *profile)
{
    ARRAY_FOREACH(function, &profile->functions)
        if (function->is_awaiting)
            return true;
    return false;
}

static int compare_samples(const void *left_pointer, const void *right_pointer)
{
    const struct profile_sample *left = left_pointer;
    const struct profile_sample *right = right_pointer;
    return left->labels != right->labels ? COMPARE(left->labels, right->labels) : COMPARE(left->stack, right->stack);
}

int profile_sort_samples(struct profile *profile)
{
    const size_t size = profile->moments.count > 0 ? profile->samples.count * sizeof(struct profile_sample) : 0;
    AUTO_FREE struct profile_sample *unsorted = malloc(size + 1);
    if (!unsorted)
        return -ENOMEM;
    if (size > 0)
        memcpy(unsorted, profile->samples.items, size);
    ARRAY_SORT(&profile->samples, compare_samples);
    hash_map_done(&profile->sample_index);
    ARRAY_FOREACH(moment, &profile->moments) {
        const struct profile_sample *moved = bsearch(&unsorted[moment->sample], profile->samples.items,
                                                     profile->samples.count, sizeof(*moved), compare_samples);
        moment->sample = (uint32_t)(moved - profile->samples.items);
    }
    return 0;
}

static int compare_moments(const void *left_pointer, const void *right_pointer)
{
    const struct profile_moment *left = left_pointer;
    const struct profile_moment *right = right_pointer;
    return left->time != right->time ? COMPARE(left->time, right->time) : COMPARE(left->sample, right->sample);
}

void profile_sort_moments(struct profile *profile)
{
    ARRAY_SORT(&profile->moments, compare_moments);
    struct profile_moment *moments = profile->moments.items;
    size_t kept = 0;
    for (size_t i = 0; i < profile->moments.count; i++) {
        if (kept > 0 && compare_moments(&moments[kept - 1], &moments[i]) == 0) {
            moments[kept - 1].count += moments[i].count;
            moments[kept - 1].amount += moments[i].amount;
        } else {
            moments[kept++] = moments[i];
        }
    }
    profile->moments.count = kept;
}

int profile_date_samples(struct profile *profile, uint64_t time)
{
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.items[i];
        if (ARRAY_PUSH(&profile->moments, (struct profile_moment){time, sample->count, sample->amount, i}) < 0)
            return -ENOMEM;
    }
    return 0;
}

void profile_done(struct profile *profile)
{
    string_table_done(&profile->strings);
    ARRAY_DONE(&profile->functions);
    label_sets_done(&profile->label_sets);
    ARRAY_DONE(&profile->samples);
    ARRAY_DONE(&profile->moments);
    ARRAY_DONE(&profile->comments);
    process_table_done(&profile->processes);
    stack_tree_done(&profile->tree);
    hash_map_done(&profile->package_by_module);
    hash_map_done(&profile->function_index);
    hash_map_done(&profile->sample_index);
    *profile = (struct profile){0};
}
