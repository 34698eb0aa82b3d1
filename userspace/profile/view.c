#include "userspace/profile/view.h"

struct viewer {
    const struct profile *source;
    const struct view_options *options;
    struct profile *shown;
    uint32_t *function_map;           /* from the source's functions to the shown ones */
    struct hash_map function_by_name; /* id + 1 */
    struct hash_map node_map;         /* from a shown root and a source node to the shown node, + 1 */
    ARRAY(uint32_t) path;
    struct frame_name name;
};

static void viewer_done(struct viewer *viewer)
{
    free(viewer->function_map);
    hash_map_done(&viewer->function_by_name);
    hash_map_done(&viewer->node_map);
    ARRAY_DONE(&viewer->path);
    frame_name_done(&viewer->name);
}

/* Makes a name one frame of a folded line, whatever it holds. Every format uses it, so that their totals agree. */
static void add_safe_name(struct text *out, const char *name)
{
    text_add_printable(out, name);
    while (out->length > 0 && out->bytes[out->length - 1] == ' ')
        text_truncate(out, out->length - 1);
    if (out->length == 0)
        text_add(out, "[unknown]");
    if (out->failed)
        return;
    for (char *semicolon = out->bytes; (semicolon = strchr(semicolon, ';'));)
        *semicolon = ':';
    /* flamegraph.pl would read a number at the end as a second count. */
    char *space = strrchr(out->bytes, ' ');
    if (space && is_digit(space[1]) && space[1 + strspn(space + 1, "0123456789.")] == '\0')
        *space = '_';
}

/* The kind and the module are those of the first function with that name. */
static int show_function(struct viewer *viewer, const char *text, const struct profile_function *like, uint32_t *ret_id)
{
    struct frame_name *name = &viewer->name;
    frame_name_clear(name);
    add_safe_name(&name->display, text);
    uint32_t name_id;
    if (name->display.failed || string_table_intern(&viewer->shown->strings, name->display.bytes, &name_id) < 0)
        return -ENOMEM;
    const uint64_t known = hash_map_number(&viewer->function_by_name, name_id);
    if (known) {
        *ret_id = (uint32_t)known - 1;
        return 0;
    }
    name->kind = like->kind;
    name->is_placeholder = like->is_placeholder;
    text_add_printable(&name->module, profile_string(viewer->source, like->module));
    const int result = profile_add_function(viewer->shown, name, ret_id);
    return result < 0 ? result : hash_map_set_number(&viewer->function_by_name, name_id, *ret_id + 1);
}

static int show_functions(struct viewer *viewer)
{
    const struct profile *source = viewer->source;
    viewer->function_map = calloc(source->functions.count + 1, sizeof(*viewer->function_map));
    int result = viewer->function_map ? 0 : -ENOMEM;
    for (size_t i = 0; i < source->functions.count && result == 0; i++) {
        const struct profile_function *function = &source->functions.items[i];
        const uint32_t name =
            viewer->options->has_raw_names && function->raw_name ? function->raw_name : function->name;
        result = show_function(viewer, profile_string(source, name), function, &viewer->function_map[i]);
    }
    return result;
}

static int show_roots(struct viewer *viewer, uint32_t labels, uint32_t *node)
{
    static const struct profile_function marker = {.kind = FRAME_MARKER};
    int result = 0;
    for (size_t i = 0; i < viewer->options->root_count && result == 0; i++) {
        uint32_t function;
        result =
            show_function(viewer, profile_label(viewer->source, labels, viewer->options->roots[i]), &marker, &function);
        if (result == 0)
            result = stack_tree_descend(&viewer->shown->tree, node, function);
    }
    return result;
}

/* A run of native frames without symbols in one file says no more than one of them does. */
static bool continues_run(const struct viewer *viewer, uint32_t node, uint32_t function)
{
    const struct profile_function *shown = &viewer->shown->functions.items[function];
    return !viewer->options->has_raw_names && shown->kind == FRAME_NATIVE && shown->is_placeholder && node != 0 &&
           stack_tree_node(&viewer->shown->tree, node).frame == function;
}

/* Moves `*node` down along a stack of the source. What an earlier stack has mapped is not walked again. */
static int show_stack(struct viewer *viewer, uint32_t stack, uint32_t *node)
{
    const struct stack_tree *tree = &viewer->source->tree;
    const uint64_t root = (uint64_t)*node << 32;
    viewer->path.count = 0;
    for (; stack != 0; stack = stack_tree_node(tree, stack).parent) {
        const uint64_t known = hash_map_number(&viewer->node_map, root | stack);
        if (known) {
            *node = (uint32_t)(known - 1);
            break;
        }
        if (ARRAY_PUSH(&viewer->path, stack) < 0)
            return -ENOMEM;
    }
    while (viewer->path.count > 0) {
        stack = viewer->path.items[--viewer->path.count];
        const uint32_t function = viewer->function_map[stack_tree_node(tree, stack).frame];
        if ((!continues_run(viewer, *node, function) && stack_tree_descend(&viewer->shown->tree, node, function) < 0) ||
            hash_map_set_number(&viewer->node_map, root | stack, (uint64_t)*node + 1) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int show_labels(const struct viewer *viewer, uint32_t labels, uint32_t *ret_id)
{
    struct text printable[LABEL_COUNT] = {0};
    const char *values[LABEL_COUNT];
    for (enum label label = 0; label < LABEL_COUNT; label++) {
        if (viewer->options->kept_labels & 1U << label)
            text_add_printable(&printable[label], profile_label(viewer->source, labels, label));
        values[label] = printable[label].bytes;
    }
    const int result = profile_add_labels(viewer->shown, values, ret_id);
    for (enum label label = 0; label < LABEL_COUNT; label++)
        text_done(&printable[label]);
    return result;
}

int view_apply(const struct profile *profile, const struct view_options *options, struct profile *shown)
{
    AUTO(viewer_done) struct viewer viewer = {.source = profile, .options = options, .shown = shown};
    AUTO_FREE struct profile_sample *bases = calloc(profile->label_sets.count + 1, sizeof(*bases));
    if (!bases || show_functions(&viewer) < 0)
        return -ENOMEM;
    for (uint32_t labels = 0; labels < profile->label_sets.count; labels++)
        if (show_labels(&viewer, labels, &bases[labels].labels) < 0 ||
            show_roots(&viewer, labels, &bases[labels].stack) < 0)
            return -ENOMEM;

    profile_cover(shown, profile->start, profile->end, profile->period);
    ARRAY_FOREACH(sample, &profile->samples) {
        struct profile_sample copy = bases[sample->labels];
        copy.count = sample->count;
        copy.nanoseconds = sample->nanoseconds;
        if (profile->has_mixed_rates && profile->period > 0)
            copy.count = (sample->nanoseconds + profile->period / 2) / profile->period;
        if (show_stack(&viewer, sample->stack, &copy.stack) < 0 || profile_add_sample(shown, copy) < 0)
            return -ENOMEM;
    }
    return 0;
}
