#include "userspace/store/merged_stacks.h"

#include "base/clock.h"
#include "merged.pb-c.h"
#include "userspace/formats/protobuf.h"

enum {
    FLAG_PLACEHOLDER = 1,
    FLAG_AWAITING = 2,
    FLAG_KIND = 4,
    FUNCTION_AS_LAST_TIME = 0,
    FUNCTION_NEW = 1,
    FIRST_FUNCTION_CODE = 2,
    NUMBERS_OF_LABEL = 4,
};

/* Most functions always call the same one, so a node's function can mostly be told from its parent's. */
struct predictor {
    uint32_t *last_callees; /* by function + 1; first that of the roots */
    uint32_t next_new;
};

static uint32_t *last_callee(const struct predictor *predictor, const struct stack_tree *tree, uint32_t parent)
{
    return &predictor->last_callees[parent ? stack_tree_node(tree, parent).frame + 1 : 0];
}

/* Gives whether there was room for a column of that many entries. */
#define MAKE_COLUMN(storage, message, name, length)                                                                    \
    ((message)->n_##name = (length),                                                                                   \
     ((message)->name = arena_alloc(storage, (message)->n_##name * sizeof(*(message)->name))) != NULL)

static bool encode_functions(const struct profile *profile, struct arena *storage, Merged__Stacks *message)
{
    const size_t count = profile->functions.count;
    if (!MAKE_COLUMN(storage, message, function_name_steps, count) ||
        !MAKE_COLUMN(storage, message, function_raw_names, count) ||
        !MAKE_COLUMN(storage, message, function_modules, count) ||
        !MAKE_COLUMN(storage, message, function_files, count) ||
        !MAKE_COLUMN(storage, message, function_lines, count) ||
        !MAKE_COLUMN(storage, message, function_flags, count) ||
        !MAKE_COLUMN(storage, message, packages, 2 * profile->package_by_module.count))
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct profile_function *function = &profile->functions.items[i];
        message->function_name_steps[i] = (int64_t)function->name - (i > 0 ? function[-1].name : 0);
        message->function_raw_names[i] = (int64_t)function->raw_name - function->name;
        message->function_modules[i] = function->module;
        message->function_files[i] = function->file;
        message->function_lines[i] = function->line;
        message->function_flags[i] = (uint32_t)(function->kind * FLAG_KIND + function->is_awaiting * FLAG_AWAITING +
                                                function->is_placeholder * FLAG_PLACEHOLDER);
    }
    uint32_t *package = message->packages;
    HASH_MAP_FOREACH(slot, &profile->package_by_module) {
        *package++ = (uint32_t)slot->key;
        *package++ = (uint32_t)slot->number;
    }
    return true;
}

static bool encode_nodes(const struct profile *profile, struct arena *storage, Merged__Stacks *message)
{
    const struct stack_tree *tree = &profile->tree;
    struct predictor predictor = {.last_callees =
                                      arena_alloc(storage, (profile->functions.count + 1) * sizeof(uint32_t))};
    if (!predictor.last_callees || !MAKE_COLUMN(storage, message, node_parents, tree->nodes.count) ||
        !MAKE_COLUMN(storage, message, node_functions, tree->nodes.count))
        return false;
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        const struct stack_node node = tree->nodes.items[i];
        uint32_t *expected = last_callee(&predictor, tree, node.parent);
        message->node_parents[i] = i + 1 - node.parent;
        message->node_functions[i] = node.frame == *expected            ? FUNCTION_AS_LAST_TIME
                                     : node.frame == predictor.next_new ? FUNCTION_NEW
                                                                        : FIRST_FUNCTION_CODE + node.frame;
        *expected = node.frame;
        predictor.next_new = MAX(predictor.next_new, node.frame + 1);
    }
    return true;
}

static bool encode_samples(const struct profile *profile, struct arena *storage, Merged__Stacks *message)
{
    size_t label_count = 0;
    ARRAY_FOREACH(set, &profile->label_sets.sets)
        label_count += set->count;
    if (!MAKE_COLUMN(storage, message, label_counts, profile->label_sets.sets.count) ||
        !MAKE_COLUMN(storage, message, labels, NUMBERS_OF_LABEL * label_count) ||
        !MAKE_COLUMN(storage, message, sample_labels, profile->samples.count) ||
        !MAKE_COLUMN(storage, message, sample_node_steps, profile->samples.count))
        return false;
    uint32_t *number = message->labels;
    for (size_t i = 0; i < profile->label_sets.sets.count; i++) {
        const struct label_set *set = &profile->label_sets.sets.items[i];
        message->label_counts[i] = (uint32_t)set->count;
        for (const struct stored_label *label = set->labels; label < set->labels + set->count; label++) {
            *number++ = label->name;
            *number++ = label->value;
            *number++ = label->is_number;
            *number++ = label->unit;
        }
    }
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.items[i];
        message->sample_labels[i] = sample->labels;
        message->sample_node_steps[i] = (int64_t)sample->stack - (i > 0 ? sample[-1].stack : 0);
    }
    return true;
}

static bool encode_moments(const struct profile *profile, uint64_t origin, struct arena *storage,
                           Merged__Stacks *message)
{
    const struct profile_moment *moments = profile->moments.items;
    const size_t count = profile->moments.count;
    bool has_counts = false;
    bool has_amounts = false;
    message->amount_of_one = count > 0 ? moments[0].amount / MAX(moments[0].count, 1) : 0;
    for (size_t i = 0; i < count; i++) {
        has_counts |= moments[i].count != 1;
        has_amounts |= moments[i].amount != moments[i].count * message->amount_of_one;
    }
    if (!MAKE_COLUMN(storage, message, moment_steps, count) || !MAKE_COLUMN(storage, message, moment_samples, count) ||
        !MAKE_COLUMN(storage, message, moment_counts, has_counts ? count : 0) ||
        !MAKE_COLUMN(storage, message, moment_amounts, has_amounts ? count : 0))
        return false;
    for (size_t i = 0; i < count; i++) {
        const uint64_t before = i > 0 ? moments[i - 1].time : origin;
        message->moment_steps[i] = (int64_t)(moments[i].time / MILLISECONDS(1) - before / MILLISECONDS(1));
        message->moment_samples[i] = moments[i].sample;
        if (has_counts)
            message->moment_counts[i] = moments[i].count;
        if (has_amounts)
            message->moment_amounts[i] = moments[i].amount;
    }
    return true;
}

int merged_stacks_encode(struct piece *piece, uint64_t origin, struct text *out)
{
    const struct profile *profile = &piece->stacks;
    AUTO(arena_done) struct arena storage = {0};
    AUTO_TEXT struct text strings = {0};
    Merged__Stacks message = MERGED__STACKS__INIT;
    profile_sort_moments(&piece->stacks);
    ARRAY_FOREACH(string, &profile->strings.strings)
        text_append(&strings, *string, strlen(*string) + 1);
    message.has_times = piece->has_times;
    message.period = profile->period;
    message.strings = (ProtobufCBinaryData){strings.length, (uint8_t *)strings.bytes};
    if (strings.failed || !encode_functions(profile, &storage, &message) ||
        !encode_nodes(profile, &storage, &message) || !encode_samples(profile, &storage, &message) ||
        !encode_moments(profile, origin, &storage, &message))
        return -ENOMEM;
    return protobuf_pack(&message.base, out);
}

static int decode_strings(const Merged__Stacks *message, struct profile *profile)
{
    const char *copy = arena_copy(&profile->strings.storage, message->strings.data, message->strings.len);
    if (!copy)
        return -ENOMEM;
    for (struct cursor in = cursor_over(copy, message->strings.len); in.left > 0;) {
        const char *string = cursor_string(&in);
        if (!string || (const char *)in.at - string > (ptrdiff_t)PROFILE_MAX_NAME_BYTES + 1)
            return -EBADMSG;
        if (ARRAY_PUSH(&profile->strings.strings, string) < 0)
            return -ENOMEM;
    }
    for (size_t i = 0; i + 1 < message->n_packages; i += 2) {
        const uint32_t *pair = &message->packages[i];
        if (MAX(pair[0], pair[1]) > profile->strings.strings.count || !pair[1])
            return -EBADMSG;
        if (hash_map_set_number(&profile->package_by_module, pair[0], pair[1]) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int decode_functions(const Merged__Stacks *message, struct profile *profile)
{
    const size_t count = message->n_function_name_steps;
    if (message->n_function_raw_names != count || message->n_function_modules != count ||
        message->n_function_files != count || message->n_function_lines != count || message->n_function_flags != count)
        return -EBADMSG;
    uint32_t name = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t flags = message->function_flags[i];
        name += (uint32_t)message->function_name_steps[i];
        const struct profile_function function = {
            .name = name,
            .raw_name = name + (uint32_t)message->function_raw_names[i],
            .module = message->function_modules[i],
            .file = message->function_files[i],
            .line = message->function_lines[i],
            .kind = (uint16_t)(flags / FLAG_KIND),
            .is_placeholder = flags & FLAG_PLACEHOLDER,
            .is_awaiting = flags & FLAG_AWAITING,
        };
        if (function.kind > FRAME_MARKER ||
            MAX(MAX(name, function.raw_name), MAX(function.module, function.file)) > profile->strings.strings.count)
            return -EBADMSG;
        if (ARRAY_PUSH(&profile->functions, function) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int decode_nodes(const Merged__Stacks *message, struct profile *profile)
{
    struct stack_tree *tree = &profile->tree;
    const size_t count = message->n_node_parents;
    if (message->n_node_functions != count || count > PROFILE_MAX_NODES)
        return -EBADMSG;
    AUTO_FREE uint32_t *depths = calloc(count + 1, sizeof(*depths));
    AUTO_FREE uint32_t *last_callees = calloc(profile->functions.count + 1, sizeof(*last_callees));
    struct predictor predictor = {.last_callees = last_callees};
    if (!depths || !last_callees || ARRAY_RESERVE(&tree->nodes, count) < 0)
        return -ENOMEM;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t parent = i + 1 - message->node_parents[i];
        if (parent > i || (depths[i + 1] = depths[parent] + 1) > PROFILE_MAX_DEPTH)
            return -EBADMSG;
        const uint32_t code = message->node_functions[i];
        uint32_t *function = last_callee(&predictor, tree, parent);
        if (code != FUNCTION_AS_LAST_TIME)
            *function = code == FUNCTION_NEW ? predictor.next_new : code - FIRST_FUNCTION_CODE;
        if (*function >= profile->functions.count)
            return -EBADMSG;
        predictor.next_new = MAX(predictor.next_new, *function + 1);
        tree->nodes.items[tree->nodes.count++] = (struct stack_node){.parent = parent, .frame = *function};
    }
    return 0;
}

static int decode_labels(const Merged__Stacks *message, struct profile *profile)
{
    const size_t count = message->n_labels / NUMBERS_OF_LABEL;
    struct stored_label *labels = arena_alloc(&profile->label_sets.storage, count * sizeof(*labels));
    if (!labels)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        const uint32_t *numbers = &message->labels[i * NUMBERS_OF_LABEL];
        labels[i] = (struct stored_label){numbers[0], numbers[1], numbers[2] != 0, numbers[3]};
        if (MAX(MAX(labels[i].name, labels[i].value), labels[i].unit) > profile->strings.strings.count)
            return -EBADMSG;
    }
    for (size_t i = 0, first = 0; i < message->n_label_counts; first += message->label_counts[i++]) {
        if (message->label_counts[i] > MIN(count - first, LABEL_MAX_PER_SAMPLE))
            return -EBADMSG;
        if (ARRAY_PUSH(&profile->label_sets.sets, (struct label_set){labels + first, message->label_counts[i]}) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int decode_samples(const Merged__Stacks *message, struct profile *profile)
{
    if (message->n_sample_node_steps != message->n_sample_labels)
        return -EBADMSG;
    struct profile_sample sample = {0};
    for (size_t i = 0; i < message->n_sample_labels; i++) {
        sample.labels = message->sample_labels[i];
        sample.stack += (uint32_t)message->sample_node_steps[i];
        if (sample.labels >= profile->label_sets.sets.count || sample.stack > profile->tree.nodes.count)
            return -EBADMSG;
        if (ARRAY_PUSH(&profile->samples, sample) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int decode_moments(const Merged__Stacks *message, uint64_t origin, struct profile *profile)
{
    const size_t count = message->n_moment_steps;
    if (message->n_moment_samples != count || (message->n_moment_counts && message->n_moment_counts != count) ||
        (message->n_moment_amounts && message->n_moment_amounts != count))
        return -EBADMSG;
    if (ARRAY_RESERVE(&profile->moments, count) < 0)
        return -ENOMEM;
    uint64_t room = PROFILE_MAX_TOTAL;
    struct profile_moment moment = {.time = origin};
    for (size_t i = 0; i < count; i++) {
        moment.time += MILLISECONDS(message->moment_steps[i]);
        moment.sample = message->moment_samples[i];
        moment.count = message->n_moment_counts ? message->moment_counts[i] : 1;
        moment.amount = message->n_moment_amounts ? message->moment_amounts[i] : moment.count * message->amount_of_one;
        if (moment.sample >= profile->samples.count || MAX(moment.count, moment.amount) > room)
            return -EBADMSG;
        room -= MAX(moment.count, moment.amount);
        profile->moments.items[profile->moments.count++] = moment;
    }
    return 0;
}

int merged_stacks_decode(struct cursor in, uint64_t origin, struct piece *piece)
{
    static int (*const decoders[])(const Merged__Stacks *, struct profile *) = {
        decode_strings, decode_functions, decode_nodes, decode_labels, decode_samples};
    AUTO(arena_done) struct arena storage = {0};
    const Merged__Stacks *message = protobuf_unpack(&merged__stacks__descriptor, in, &storage);
    if (!message || message->period > PROFILE_MAX_TOTAL)
        return -EBADMSG;
    piece->has_times = message->has_times;
    piece->stacks.period = message->period;
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(decoders) && result == 0; i++)
        result = decoders[i](message, &piece->stacks);
    return result < 0 ? result : decode_moments(message, origin, &piece->stacks);
}
