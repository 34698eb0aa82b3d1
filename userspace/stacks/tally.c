#include "userspace/stacks/tally.h"

static void describe_truncated(const struct frame *frame, struct frame_name *name)
{
    (void)frame;
    frame_name_set_placeholder(name, FRAME_MARKER, "truncated");
}

static void describe_cut(const struct frame *frame, struct frame_name *name)
{
    name->kind = FRAME_MARKER;
    text_printf(&name->display, "[cut] %s", walk_cut_reason((enum walk_cut)frame->key));
}

static int descend(struct tally *tally, uint32_t *node, struct frame *const *frames, size_t depth)
{
    while (depth > 0) {
        struct frame *frame = frames[--depth];
        if (!frame || (!frame->mark && ARRAY_PUSH(&tally->frames, frame) < 0))
            return -ENOMEM;
        if (!frame->mark)
            frame->mark = (uint32_t)tally->frames.count;
        if (stack_tree_descend(&tally->tree, node, frame->mark) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int find_source(struct tally *tally, uint32_t subject, const char *thread_name, uint32_t *ret_source)
{
    struct tally_source source = {.subject = subject};
    if (string_table_intern(&tally->thread_names, thread_name, &source.thread_name) < 0)
        return -ENOMEM;
    const uint64_t key = (uint64_t)subject << 32 | source.thread_name;
    if (!hash_map_number(&tally->source_index, key) &&
        (ARRAY_PUSH(&tally->sources, source) < 0 ||
         hash_map_set_number(&tally->source_index, key, tally->sources.count) < 0))
        return -ENOMEM;
    *ret_source = (uint32_t)hash_map_number(&tally->source_index, key) - 1;
    return 0;
}

int tally_find(struct tally *tally, const struct tally_stack *stack, uint32_t *ret_entry)
{
    const struct walk *user = stack->user;
    const bool is_empty = user->frames.count + stack->kernel_depth == 0 && !stack->leaf;
    const enum walk_cut cut = is_empty && !user->cut ? CUT_NO_FRAMES : user->cut;
    struct frame *const markers[] = {&tally->cut_frames[cut], &tally->truncated_frame};
    markers[0]->describe = describe_cut;
    markers[0]->key = cut;
    markers[1]->describe = describe_truncated;
    struct tally_entry entry = {0};
    if (descend(tally, &entry.node, markers, cut ? COUNT_OF(markers) : 0) < 0 ||
        descend(tally, &entry.node, user->frames.items, user->frames.count) < 0 ||
        descend(tally, &entry.node, stack->kernel, stack->kernel_depth) < 0 ||
        descend(tally, &entry.node, &stack->leaf, stack->leaf != NULL) < 0 ||
        find_source(tally, stack->subject, stack->thread_name, &entry.source) < 0)
        return -ENOMEM;

    const uint64_t key = (uint64_t)entry.source << 32 | entry.node;
    uint64_t found = hash_map_number(&tally->entry_index, key);
    if (!found && (ARRAY_PUSH(&tally->entries, entry) < 0 ||
                   hash_map_set_number(&tally->entry_index, key, found = tally->entries.count) < 0))
        return -ENOMEM;
    tally->entries.items[found - 1].is_truncated = cut != CUT_NONE;
    tally->entries.items[found - 1].is_inexact = user->is_inexact;
    *ret_entry = (uint32_t)found - 1;
    return 0;
}

/* Gives each node of the tally's tree its node in the profile's. */
static int resolve_nodes(const struct tally *tally, struct profile *profile, uint32_t *nodes)
{
    AUTO_FREE uint32_t *functions = calloc(tally->frames.count + 1, sizeof(*functions));
    AUTO(frame_name_done) struct frame_name name = {0};
    if (!functions)
        return -ENOMEM;
    ARRAY_FOREACH(frame, &tally->frames) {
        frame_describe(*frame, &name);
        if (profile_add_function(profile, &name, &functions[(*frame)->mark]) < 0)
            return -ENOMEM;
    }
    return stack_tree_graft(&profile->tree, &tally->tree, functions, nodes);
}

int tally_resolve(const struct tally *tally, tally_labels_fn *find_labels, void *context, struct profile *profile)
{
    AUTO_FREE uint32_t *nodes = calloc(tally->tree.nodes.count + 1, sizeof(*nodes));
    AUTO_FREE uint32_t *label_sets = calloc(tally->sources.count + 1, sizeof(*label_sets));
    if (!nodes || !label_sets || resolve_nodes(tally, profile, nodes) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < tally->sources.count; i++) {
        const struct tally_source *source = &tally->sources.items[i];
        const char *labels[LABEL_COUNT] = {[LABEL_THREAD] =
                                               string_table_get(&tally->thread_names, source->thread_name)};
        find_labels(context, source->subject, labels);
        if (profile_add_labels(profile, labels, &label_sets[i]) < 0)
            return -ENOMEM;
    }
    ARRAY_FOREACH(entry, &tally->entries) {
        const struct profile_sample sample = {label_sets[entry->source], nodes[entry->node], entry->count,
                                              entry->bytes + entry->count * profile->period};
        const uint32_t pid = label_pid(profile_label(profile, sample.labels, LABEL_PID));
        if (profile_add_sample(profile, sample) < 0 ||
            process_table_add(&profile->processes, (struct process_entry){pid, .inexact = entry->inexact_count}) < 0)
            return -ENOMEM;
    }
    return 0;
}

void tally_done(struct tally *tally)
{
    ARRAY_FOREACH(frame, &tally->frames)
        (*frame)->mark = 0;
    ARRAY_DONE(&tally->frames);
    stack_tree_done(&tally->tree);
    string_table_done(&tally->thread_names);
    ARRAY_DONE(&tally->sources);
    hash_map_done(&tally->source_index);
    ARRAY_DONE(&tally->entries);
    hash_map_done(&tally->entry_index);
}
