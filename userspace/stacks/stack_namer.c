#include "userspace/stacks/stack_namer.h"

#include "symbolizer/clr/work.h"

struct named_frame {
    uint32_t function;
    uint8_t work;
    bool is_used, is_managed;
    bool stands_for_work; /* it is the runtime's, and has no symbol */
};

struct namer {
    struct profile *profile;
    struct frame_name name;
    struct hash_map function_by_key; /* + 1; by the work, and the function that it stands for + 1 */
};

static void namer_done(struct namer *namer)
{
    frame_name_done(&namer->name);
    hash_map_done(&namer->function_by_key);
}

static int name_frame(struct namer *namer, const struct frame *frame, struct named_frame *named)
{
    struct frame_name *name = &namer->name;
    frame_describe(frame, name);
    named->work = (uint8_t)work_of_frame(frame, name);
    named->is_managed = name->kind == FRAME_MANAGED;
    named->stands_for_work = name->is_placeholder && work_is_in_runtime(frame);
    return profile_add_function(namer->profile, name, &named->function);
}

/* `unnamed` is the frame whose raw name and module it keeps, or NULL. */
static int descend_to_work(struct namer *namer, enum work work, const struct named_frame *unnamed, uint32_t *node)
{
    struct profile *profile = namer->profile;
    const uint64_t key = (uint64_t)work << 32 | (unnamed ? unnamed->function + 1 : 0);
    uint32_t function = (uint32_t)hash_map_number(&namer->function_by_key, key);
    if (function-- == 0) {
        const struct profile_function *like = unnamed ? &profile->functions.items[unnamed->function] : NULL;
        struct frame_name *name = &namer->name;
        frame_name_clear(name);
        name->kind = FRAME_NATIVE;
        name->is_placeholder = true;
        text_add(&name->display, work_name(work));
        text_add(&name->raw, like ? profile_string(profile, like->raw_name) : work_name(work));
        text_add(&name->module, like ? profile_string(profile, like->module) : "");
        if (profile_add_function(profile, name, &function) < 0 ||
            hash_map_set_number(&namer->function_by_key, key, function + 1) < 0)
            return -ENOMEM;
    }
    return stack_tree_descend(&profile->tree, node, function);
}

static int add_node(struct namer *namer, const struct named_frame *frame, enum work of_caller, uint32_t *node,
                    uint8_t *ret_work)
{
    struct profile *profile = namer->profile;
    /* A throw's stack ends where it was thrown, and is the same whether the runtime or dnprof has walked it. */
    if (profile->event == EVENT_EXCEPTION &&
        (frame->work == WORK_EXCEPTION || profile->functions.items[frame->function].kind == FRAME_NATIVE))
        return 0;
    const enum work work = work_under(of_caller, frame->work, frame->is_managed,
                                      profile_string(profile, profile->functions.items[frame->function].name));
    *ret_work = (uint8_t)work;
    if (work && work != of_caller && descend_to_work(namer, work, NULL, node) < 0)
        return -ENOMEM;
    if (work && frame->stands_for_work)
        return descend_to_work(namer, work, frame, node);
    return stack_tree_descend(&profile->tree, node, frame->function);
}

int stack_namer_graft(struct profile *profile, const struct stack_tree *tree, struct frame *const *frames,
                      size_t frame_count, uint32_t *nodes)
{
    AUTO(namer_done) struct namer namer = {.profile = profile};
    AUTO_FREE struct named_frame *named = calloc(frame_count + 1, sizeof(*named));
    AUTO_FREE uint8_t *works = calloc(tree->nodes.count + 1, sizeof(*works));
    if (!named || !works)
        return -ENOMEM;
    ARRAY_FOREACH(node, &tree->nodes)
        named[node->frame].is_used = true;
    for (size_t i = 1; i <= frame_count; i++)
        if (named[i].is_used && name_frame(&namer, frames[i - 1], &named[i]) < 0)
            return -ENOMEM;
    nodes[0] = 0;
    for (uint32_t node = 1; node <= tree->nodes.count; node++) {
        const struct stack_node edge = stack_tree_node(tree, node);
        nodes[node] = nodes[edge.parent];
        if (add_node(&namer, &named[edge.frame], works[edge.parent], &nodes[node], &works[node]) < 0)
            return -ENOMEM;
    }
    return 0;
}
