#include "userspace/profile/view.h"

struct shown_function {
    uint32_t id;
    bool is_in_focus, is_hidden;
};

/* A stack in the shown profile, and whether a frame on the way to it, shown or hidden, was in focus. */
struct place {
    uint32_t node;
    bool is_in_focus;
};

struct mapped_node {
    uint32_t base; /* + 1: which set of roots it was last mapped under */
    struct place place;
};

struct viewer {
    const struct profile *source;
    const struct view_options *options;
    struct profile *shown;
    struct shown_function *functions; /* by the source's functions */
    struct mapped_node *nodes;        /* by the source's nodes */
    struct hash_map function_by_name; /* id + 1 */
    ARRAY(uint32_t) path;
    struct frame_name name;
};

static void viewer_done(struct viewer *viewer)
{
    free(viewer->functions);
    free(viewer->nodes);
    hash_map_done(&viewer->function_by_name);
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

static int match(const struct pattern *pattern, const struct text *name)
{
    return pattern ? pattern_match(pattern, text_string(name)) : 0;
}

static void set_name(struct viewer *viewer, const char *text, const struct profile_function *like)
{
    struct frame_name *name = &viewer->name;
    const char *file = profile_string(viewer->source, like->file);
    AUTO_TEXT struct text with_line = {0};
    frame_name_clear(name);
    if (like->line && viewer->options->lines == VIEW_LINES_IN_NAMES) {
        text_printf(&with_line, "%s (%s:%u)", text, source_path_file_name(file), like->line);
        text = text_string(&with_line);
    } else if (like->line && viewer->options->lines == VIEW_LINES_KEPT) {
        text_add_printable(&name->file, file);
        name->line = like->line;
    }
    add_safe_name(&name->display, text);
    name->kind = like->kind;
    name->is_placeholder = like->is_placeholder;
    text_add_printable(&name->module, profile_string(viewer->source, like->module));
}

/* The kind and the module are those of the first function with that name. */
static int show_function(struct viewer *viewer, const char *text, const struct profile_function *like,
                         struct shown_function *ret_function)
{
    const struct frame_name *name = &viewer->name;
    set_name(viewer, text, like);
    uint32_t name_id;
    if (name->display.failed || string_table_intern(&viewer->shown->strings, name->display.bytes, &name_id) < 0)
        return -ENOMEM;
    const uint64_t key = (uint64_t)name->line << 32 | name_id;
    const uint64_t known = hash_map_number(&viewer->function_by_name, key);
    const int in_focus = match(viewer->options->focus, &name->display);
    const int hidden = match(viewer->options->hide, &name->display);
    if (in_focus < 0 || hidden < 0)
        return -ELOOP;
    *ret_function = (struct shown_function){(uint32_t)known - 1, in_focus > 0, hidden > 0};
    if (known)
        return 0;
    const int result = profile_add_function(viewer->shown, name, &ret_function->id);
    return result < 0 ? result : hash_map_set_number(&viewer->function_by_name, key, ret_function->id + 1);
}

static int show_functions(struct viewer *viewer)
{
    const struct profile *source = viewer->source;
    int result = 0;
    for (size_t i = 0; i < source->functions.count && result == 0; i++) {
        const struct profile_function *function = &source->functions.items[i];
        const uint32_t name =
            viewer->options->has_raw_names && function->raw_name ? function->raw_name : function->name;
        result = show_function(viewer, profile_string(source, name), function, &viewer->functions[i]);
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

static int descend(struct viewer *viewer, struct place *place, struct shown_function function)
{
    place->is_in_focus |= function.is_in_focus;
    if (function.is_hidden || continues_run(viewer, place->node, function.id))
        return 0;
    return stack_tree_descend(&viewer->shown->tree, &place->node, function.id);
}

/* A label or a filler is no frame of the stack, and is never hidden. */
static int show_marker(struct viewer *viewer, const char *text, struct place *place)
{
    static const struct profile_function marker = {.kind = FRAME_MARKER};
    struct shown_function function;
    const int result = show_function(viewer, text, &marker, &function);
    function.is_hidden = false;
    return result < 0 ? result : descend(viewer, place, function);
}

static int show_roots(struct viewer *viewer, uint32_t labels, struct place *place)
{
    int result = 0;
    for (size_t i = 0; i < viewer->options->root_count && result == 0; i++)
        result = show_marker(viewer, profile_label(viewer->source, labels, viewer->options->roots[i]), place);
    return result;
}

/* Moves `place` down along a stack of the source. What an earlier stack has mapped is not walked again. */
static int show_stack(struct viewer *viewer, uint32_t stack, struct place *place)
{
    const struct stack_tree *tree = &viewer->source->tree;
    const uint32_t base = 1 + 2 * place->node + place->is_in_focus;
    viewer->path.count = 0;
    for (; stack != 0 && viewer->nodes[stack].base != base; stack = stack_tree_node(tree, stack).parent)
        if (ARRAY_PUSH(&viewer->path, stack) < 0)
            return -ENOMEM;
    if (stack != 0)
        *place = viewer->nodes[stack].place;
    while (viewer->path.count > 0) {
        stack = viewer->path.items[--viewer->path.count];
        if (descend(viewer, place, viewer->functions[stack_tree_node(tree, stack).frame]) < 0)
            return -ENOMEM;
        viewer->nodes[stack] = (struct mapped_node){base, *place};
    }
    return 0;
}

/* So that the totals stay what they were, a stack with no frame left gets one. */
static int show_sample(struct viewer *viewer, const struct profile_sample *sample, uint32_t labels, struct place place)
{
    const struct profile *source = viewer->source;
    if (show_stack(viewer, sample->stack, &place) < 0)
        return -ENOMEM;
    struct profile_sample copy = {.labels = labels, .count = sample->count, .amount = sample->amount};
    if (source->has_mixed_rates && source->period > 0)
        copy.count = (sample->amount + source->period / 2) / source->period;
    if (viewer->options->focus && !place.is_in_focus) {
        viewer->shown->weight_out_of_focus += profile_weight(source, &copy);
        return 0;
    }
    const int result = place.node ? 0 : show_marker(viewer, sample->stack ? "[hidden]" : "[unknown]", &place);
    copy.stack = place.node;
    return result < 0 ? result : profile_add_sample(viewer->shown, copy);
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
    viewer.functions = calloc(profile->functions.count + 1, sizeof(*viewer.functions));
    viewer.nodes = calloc(profile->tree.nodes.count + 1, sizeof(*viewer.nodes));
    AUTO_FREE uint32_t *label_sets = calloc(profile->label_sets.count + 1, sizeof(*label_sets));
    AUTO_FREE struct place *roots = calloc(profile->label_sets.count + 1, sizeof(*roots));
    int result = viewer.functions && viewer.nodes && label_sets && roots ? show_functions(&viewer) : -ENOMEM;
    for (uint32_t i = 0; i < profile->label_sets.count && result == 0; i++)
        result = show_labels(&viewer, i, &label_sets[i]) < 0 ? -ENOMEM : show_roots(&viewer, i, &roots[i]);

    shown->event = profile->event;
    shown->decimals = profile->decimals;
    profile_cover(shown, profile->start, profile->end, profile->period);
    ARRAY_FOREACH(comment, &profile->comments) {
        AUTO_TEXT struct text printable = {0};
        text_add_printable(&printable, profile_string(profile, *comment));
        if (profile_add_comment(shown, text_string(&printable)) < 0)
            return -ENOMEM;
    }
    for (size_t i = 0; i < profile->samples.count && result == 0; i++) {
        const struct profile_sample *sample = &profile->samples.items[i];
        result = show_sample(&viewer, sample, label_sets[sample->labels], roots[sample->labels]);
    }
    return result;
}
