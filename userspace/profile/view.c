#include "userspace/profile/view.h"

#include "userspace/profile/blame.h"
#include "userspace/profile/logical_stacks.h"

#define AWAITING_MARK " [awaiting]"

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

/* What has become of a set of labels of the source. */
struct mapped_labels {
    uint32_t id;
    struct place root;
    uint64_t rounding_group; /* see count_at_one_rate() */
    bool is_chosen;
};

/* What has become of a sample of the source, so that its moments can follow. */
struct mapped_sample {
    uint32_t index;         /* + 1; 0 if it is out of focus */
    uint64_t amount_before; /* see count_at_one_rate() */
};

struct viewer {
    const struct profile *source;
    const struct view_options *options;
    struct profile *shown;
    struct logical_stacks logical;    /* empty if the source's own stacks are shown */
    const struct stack_tree *tree;    /* the logical one, or the source's */
    struct shown_function *functions; /* by the source's functions */
    struct mapped_node *nodes;        /* by the nodes of `tree` */
    struct hash_map function_by_name; /* id + 1 */
    struct mapped_labels *label_sets; /* by the source's sets */
    struct mapped_sample *samples;    /* by the source's samples, if times are kept */
    struct hash_map amount_by_group;  /* + 1 */
    struct profile_sample *in_range;  /* by the source's samples, if the time is limited: what is left of them */
    struct blame blame;               /* of the source, if idle threads are dropped */
    struct text *why;
    ARRAY(uint32_t) path;
    struct frame_name name;
};

static void viewer_done(struct viewer *viewer)
{
    logical_stacks_done(&viewer->logical);
    free(viewer->functions);
    free(viewer->nodes);
    free(viewer->label_sets);
    free(viewer->samples);
    free(viewer->in_range);
    blame_done(&viewer->blame);
    hash_map_done(&viewer->amount_by_group);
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

/* 1 or 0, or a negative errno. */
static int match(const struct viewer *viewer, const struct pattern *pattern)
{
    AUTO_TEXT struct text why = {0};
    const int result = pattern ? pattern_match(pattern, text_string(&viewer->name.display), &why) : 0;
    return result < 0 ? EXPLAIN(viewer->why, result, "a pattern of --focus or --hide %s", text_string(&why)) : result;
}

static void mark_as_awaiting(struct frame_name *name, const struct view_options *options)
{
    if (options->stacks == VIEW_STACKS_LOGICAL && options->has_raw_names)
        text_add(&name->display, AWAITING_MARK);
    else if (options->stacks == VIEW_STACKS_BOTH || options->marks == VIEW_MARKS_KEPT)
        name->is_awaiting = true;
    else if (options->marks == VIEW_MARKS_IN_RAW_NAMES)
        text_printf(&name->raw, "%s" AWAITING_MARK, text_string(&name->display));
}

static void drop_lambda_numbers(struct text *name)
{
    for (char *at = name->bytes; at && (at = strstr(at, ".lambda#"));) {
        at += strlen(".lambda");
        const char *rest = at + 1 + strspn(at + 1, "0123456789-");
        memmove(at, rest, strlen(rest) + 1);
        name->length = strlen(name->bytes);
    }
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
    if (viewer->options->joins_lambdas)
        drop_lambda_numbers(&name->display);
    name->kind = like->kind;
    name->is_placeholder = like->is_placeholder;
    text_add_printable(&name->module, profile_string(viewer->source, like->module));
    if (like->is_awaiting)
        mark_as_awaiting(name, viewer->options);
    else if (profile_is_inlined(viewer->source, like) && viewer->options->marks != VIEW_MARKS_DROPPED &&
             !viewer->options->has_raw_names)
        text_printf(&name->raw, "%s" FRAME_INLINED_MARK, text_string(&name->display));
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
    const bool is_marked = name->is_awaiting || name->raw.length > 0;
    const uint64_t key = (uint64_t)name->line << 32 | (uint64_t)is_marked << 31 |
                         (uint64_t)(is_marked && !like->is_awaiting) << 30 | name_id;
    const uint64_t known = hash_map_number(&viewer->function_by_name, key);
    const int in_focus = match(viewer, viewer->options->focus);
    const int hidden = in_focus < 0 ? in_focus : match(viewer, viewer->options->hide);
    if (hidden < 0)
        return hidden;
    *ret_function = (struct shown_function){(uint32_t)known - 1, in_focus > 0, hidden > 0};
    if (like->is_awaiting && viewer->options->stacks == VIEW_STACKS_BOTH) {
        ret_function->is_in_focus = false;
        ret_function->is_hidden &= like->kind != FRAME_MARKER; /* a logical view of the result needs it */
    }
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
        if (function->is_awaiting && viewer->options->stacks == VIEW_STACKS_PHYSICAL)
            viewer->functions[i].is_hidden = true;
        else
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

/* Whether a label that a sample lacks is known not to apply. Of another tool's labels that cannot be said. */
static bool is_outside_request(const struct viewer *viewer, uint32_t labels, const char *name)
{
    return label_is_of_request(name) &&
           (!viewer->options->may_be_foreign || (profile_find_label(viewer->source, labels, LABEL_PID) &&
                                                 profile_find_label(viewer->source, labels, LABEL_HOST)));
}

static int show_roots(struct viewer *viewer, uint32_t labels, struct place *place)
{
    int result = 0;
    for (size_t i = 0; i < viewer->options->root_count && result == 0; i++) {
        const struct stored_label *label = profile_find_label(viewer->source, labels, viewer->options->roots[i]);
        AUTO_TEXT struct text value = {0};
        if (label)
            text_printf(&value, "%s%s%s", profile_string(viewer->source, label->value), label->unit ? " " : "",
                        profile_string(viewer->source, label->unit));
        else if (is_outside_request(viewer, labels, viewer->options->roots[i]))
            text_printf(&value, "[no %s]", viewer->options->roots[i]);
        result = value.failed ? -ENOMEM : show_marker(viewer, text_string(&value), place);
    }
    return result;
}

/* Moves `place` down along a stack of the source. What an earlier stack has mapped is not walked again. */
static int show_stack(struct viewer *viewer, uint32_t stack, struct place *place)
{
    const struct stack_tree *tree = viewer->tree;
    if (viewer->logical.by_stack)
        stack = viewer->logical.by_stack[stack];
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

static bool needs_one_rate(const struct profile *source)
{
    return source->has_mixed_rates && source->period > 0;
}

/* The count that an amount comes to at the source's highest rate. Rounding each amount alone would make the totals
 * depend on how finely thread ids, foreign labels and times divide the samples. So those that differ in nothing else
 * form a group, and what is rounded is the group's running sum, which stood at `amount_before`. */
static uint64_t count_at_one_rate(const struct profile *source, uint64_t amount_before, uint64_t amount)
{
    const uint64_t start = amount_before + source->period / 2;
    return (start + amount) / source->period - start / source->period;
}

static bool has_frame(const struct viewer *viewer, uint32_t node)
{
    while (viewer->options->stacks == VIEW_STACKS_BOTH && node && profile_leaf(viewer->shown, node)->is_awaiting)
        node = stack_tree_node(&viewer->shown->tree, node).parent;
    return node != 0;
}

static int show_sample(struct viewer *viewer, size_t index)
{
    const struct profile *source = viewer->source;
    const struct profile_sample *sample = viewer->in_range ? &viewer->in_range[index] : &source->samples.items[index];
    const struct mapped_labels *labels = &viewer->label_sets[sample->labels];
    if (!labels->is_chosen || (viewer->in_range && sample->count == 0 && sample->amount == 0))
        return 0;
    if (viewer->blame.profile && blame_is_idle(&viewer->blame, sample->stack)) {
        viewer->shown->idle_weight += profile_weight(source, sample);
        return 0;
    }
    struct place place = labels->root;
    if (show_stack(viewer, sample->stack, &place) < 0)
        return -ENOMEM;
    struct profile_sample copy = {.labels = labels->id, .count = sample->count, .amount = sample->amount};
    uint64_t amount_before = 0;
    if (needs_one_rate(source)) {
        const uint64_t group = labels->rounding_group + sample->stack;
        amount_before = MAX(hash_map_number(&viewer->amount_by_group, group), 1) - 1;
        copy.count = count_at_one_rate(source, amount_before, sample->amount);
        if (hash_map_set_number(&viewer->amount_by_group, group, amount_before + sample->amount + 1) < 0)
            return -ENOMEM;
    }
    if (viewer->options->focus && !place.is_in_focus) {
        viewer->shown->weight_out_of_focus += profile_weight(source, &copy);
        return 0;
    }
    /* So that the totals stay what they were, a stack with no frame left gets one. */
    int result =
        has_frame(viewer, place.node) ? 0 : show_marker(viewer, sample->stack ? "[hidden]" : "[unknown]", &place);
    copy.stack = place.node;
    if (result == 0)
        result = profile_add_sample(viewer->shown, copy);
    if (result == 0 && viewer->samples)
        viewer->samples[index] =
            (struct mapped_sample){profile_find_sample(viewer->shown, copy.labels, copy.stack) + 1, amount_before};
    return result;
}

static bool is_in_range(const struct view_options *options, uint64_t time)
{
    return time >= options->since && (!options->until || time < options->until);
}

static int limit_time(struct viewer *viewer)
{
    const struct profile *source = viewer->source;
    if (profile_lacks_times(source))
        return EXPLAIN(viewer->why, -ENODATA,
                       "--since and --until need the times of the samples, which only a pprof "
                       "file from `dnprof profile`, a capture or a trace has");
    viewer->in_range = calloc(source->samples.count + 1, sizeof(*viewer->in_range));
    if (!viewer->in_range)
        return -ENOMEM;
    ARRAY_FOREACH(moment, &source->moments) {
        struct profile_sample *left = &viewer->in_range[moment->sample];
        const struct profile_sample *whole = &source->samples.items[moment->sample];
        if (is_in_range(viewer->options, moment->time))
            *left = (struct profile_sample){whole->labels, whole->stack, left->count + moment->count,
                                            left->amount + moment->amount};
    }
    struct profile *shown = viewer->shown;
    shown->start = MIN(MAX(shown->start, viewer->options->since), shown->end);
    shown->end = viewer->options->until ? MAX(MIN(shown->end, viewer->options->until), shown->start) : shown->end;
    return 0;
}

static int show_samples(struct viewer *viewer)
{
    const struct profile *source = viewer->source;
    const bool keeps_times = viewer->options->keeps_times && source->moments.count > 0;
    viewer->samples = keeps_times ? calloc(source->samples.count + 1, sizeof(*viewer->samples)) : NULL;
    int result = keeps_times && !viewer->samples ? -ENOMEM : 0;
    for (size_t i = 0; i < source->samples.count && result == 0; i++)
        result = show_sample(viewer, i);
    for (size_t i = 0; viewer->samples && i < source->moments.count && result == 0; i++) {
        struct profile_moment moment = source->moments.items[i];
        struct mapped_sample *sample = &viewer->samples[moment.sample];
        if (!sample->index || !is_in_range(viewer->options, moment.time))
            continue;
        if (needs_one_rate(source))
            moment.count = count_at_one_rate(source, sample->amount_before, moment.amount);
        sample->amount_before += moment.amount;
        moment.sample = sample->index - 1;
        result = ARRAY_PUSH(&viewer->shown->moments, moment);
    }
    return result;
}

/* Turns the id of a string of the source into that of its printable form in the shown profile. */
static int show_string(const struct viewer *viewer, uint32_t *id)
{
    if (*id == 0)
        return 0;
    AUTO_TEXT struct text printable = {0};
    text_add_printable(&printable, profile_string(viewer->source, *id));
    return printable.failed ? -ENOMEM : string_table_intern(&viewer->shown->strings, text_string(&printable), id);
}

static int show_labels(struct viewer *viewer, uint32_t id)
{
    const struct label_set *set = &viewer->source->label_sets.sets.items[id];
    struct mapped_labels *mapped = &viewer->label_sets[id];
    mapped->is_chosen = label_filter_matches_set(&viewer->options->filter, viewer->source, id);
    if (!mapped->is_chosen)
        return 0;
    struct stored_label kept[LABEL_MAX_PER_SAMPLE];
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++) {
        struct stored_label label = set->labels[i];
        const char *name = profile_string(viewer->source, label.name);
        if (needs_one_rate(viewer->source) && (label_is_of_process(name) || strcmp(name, LABEL_THREAD) == 0))
            mapped->rounding_group = hash_bytes(&label, sizeof(label), mapped->rounding_group);
        if (!viewer->options->keeps_label || !viewer->options->keeps_label(name))
            continue;
        if (show_string(viewer, &label.name) < 0 || show_string(viewer, &label.value) < 0 ||
            show_string(viewer, &label.unit) < 0)
            return -ENOMEM;
        kept[count++] = label;
    }
    const int result = label_sets_add(&viewer->shown->label_sets, &viewer->shown->strings, kept, count, &mapped->id);
    return result < 0 ? result : show_roots(viewer, id, &mapped->root);
}

static int choose_tree(struct viewer *viewer)
{
    const struct profile *peer = viewer->options->peer;
    viewer->tree = &viewer->source->tree;
    if (viewer->options->stacks != VIEW_STACKS_LOGICAL ||
        !(logical_stacks_differ(viewer->source) || (peer && logical_stacks_differ(peer))))
        return 0;
    viewer->tree = &viewer->logical.tree;
    return logical_stacks_init(&viewer->logical, viewer->source, peer);
}

/* The source's comments count all of its samples, so one more says which are left. */
static int show_comments(const struct viewer *viewer)
{
    ARRAY_FOREACH(source_comment, &viewer->source->comments) {
        uint32_t comment = *source_comment;
        if (show_string(viewer, &comment) < 0 || ARRAY_PUSH(&viewer->shown->comments, comment) < 0)
            return -ENOMEM;
    }
    if (viewer->options->filter.count == 0)
        return 0;
    AUTO_TEXT struct text conditions = {0};
    AUTO_TEXT struct text comment = {0};
    label_filter_describe(&viewer->options->filter, &conditions);
    text_add(&comment, "only the samples where ");
    text_add_printable(&comment, text_string(&conditions));
    return profile_add_comment(viewer->shown, text_string(&comment));
}

bool view_needs_label(const struct view_options *options, const char *name)
{
    for (size_t i = 0; i < options->root_count; i++)
        if (strcmp(options->roots[i], name) == 0)
            return true;
    return label_find(options->filter.conditions, options->filter.count, name) != NULL;
}

int view_apply(const struct profile *profile, const struct view_options *options, struct profile *shown,
               struct text *why)
{
    AUTO(viewer_done) struct viewer viewer = {.source = profile, .options = options, .shown = shown, .why = why};
    if (choose_tree(&viewer) < 0)
        return EXPLAIN(why, -ENOMEM, "out of memory");
    viewer.functions = calloc(profile->functions.count + 1, sizeof(*viewer.functions));
    viewer.nodes = calloc(viewer.tree->nodes.count + 1, sizeof(*viewer.nodes));
    viewer.label_sets = calloc(profile->label_sets.sets.count + 1, sizeof(*viewer.label_sets));
    int result = viewer.functions && viewer.nodes && viewer.label_sets ? show_functions(&viewer) : -ENOMEM;
    for (uint32_t i = 0; i < profile->label_sets.sets.count && result == 0; i++)
        result = show_labels(&viewer, i);

    shown->event = profile->event;
    shown->decimals = profile->decimals;
    profile_cover(shown, profile->start, profile->end, profile->period);
    if (result == 0 && (options->since || options->until))
        result = limit_time(&viewer);
    if (result == 0 && options->drops_idle && profile->event == EVENT_WALL)
        result = blame_init(&viewer.blame, profile);
    if (result == 0)
        result = profile_copy_packages(shown, profile);
    if (result == 0)
        result = show_comments(&viewer);
    if (result == 0)
        result = show_samples(&viewer);
    return result == -ENOMEM ? EXPLAIN(why, result, "out of memory") : result;
}
