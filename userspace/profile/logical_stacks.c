/* There are two passes, each from the root down with a step for each node. Whether a frame stays often depends on what
 * follows it, so a step keeps it, and remembers the node to go back to. */
#include "userspace/profile/logical_stacks.h"

#include "userspace/profile/category.h"

enum role {
    ROLE_OTHER, /* native code, the kernel, and markers that have no role below */
    ROLE_TRUNCATION,
    ROLE_RESUMED,
    ROLE_HELD_BY,
    ROLE_STUB,
    ROLE_PLUMBING,
    ROLE_UTILITY,
    ROLE_REQUEST_LOOP, /* from here on, they are ordinary methods */
    ROLE_PIPELINE,
    ROLE_FRAMEWORK,
    ROLE_APP,
};

struct traits {
    uint64_t method; /* a hash of the name: the same for all lines and tiers, awaiting or not, and in any profile */
    enum role role;
    enum plumbing plumbing;
    bool is_awaiting, is_marker, is_placeholder;
};

/* How control has come to a frame. */
enum entry {
    ENTRY_CALLED,
    ENTRY_STARTED, /* by the builder of a state machine */
    ENTRY_RESUMED, /* by plumbing, with no marks */
    ENTRY_AWAITED, /* it follows an awaiting frame */
};

/* What the stacks show of async methods. */
struct awaits {
    struct hash_map links;          /* the methods that are in a chain */
    struct hash_map edges;          /* the pairs of those in which one awaits the other */
    struct hash_map state_machines; /* more methods that are async, though they may never have had to wait */
};

/* The result of the first pass. */
struct draft {
    struct traits *traits; /* by function */
    struct logical_stacks stacks;
};

/* How far the first pass has come along a stack. The first four are nodes of the draft. */
struct trail {
    uint32_t root;            /* what a cut leaves: labels at the root, and the waiter's half of a wait for a lock */
    uint32_t before_pipeline; /* without the pipeline's frames and the plumbing at its end */
    uint32_t before_plumbing; /* without only the plumbing */
    uint32_t end;
    uint32_t last_on_thread; /* a function + 1 */
    enum entry next_entry;
    bool is_in_request;
    bool ends_in_body; /* at `before_plumbing`: of an async method, and not the code that only starts it */
};

static void awaits_done(struct awaits *awaits)
{
    hash_map_done(&awaits->links);
    hash_map_done(&awaits->state_machines);
    hash_map_done(&awaits->edges);
}

static void draft_done(struct draft *draft)
{
    free(draft->traits);
    logical_stacks_done(&draft->stacks);
}

static enum role role_of_marker(const char *name, bool is_awaiting)
{
    if (is_awaiting && strcmp(name, FRAME_RESUMED) == 0)
        return ROLE_RESUMED;
    if (strcmp(name, FRAME_HELD_BY) == 0)
        return ROLE_HELD_BY;
    return string_after(name, "[truncated") || string_after(name, "[cut] ") ? ROLE_TRUNCATION : ROLE_OTHER;
}

static enum role role_of(const struct profile *profile, const struct profile_function *function)
{
    const char *name = profile_string(profile, function->name);
    if (function->kind == FRAME_MARKER)
        return role_of_marker(name, function->is_awaiting);
    if (function->kind != FRAME_MANAGED)
        return function->kind == FRAME_STUB ? ROLE_STUB : ROLE_OTHER;
    if (category_of_plumbing(name) != PLUMBING_NONE)
        return ROLE_PLUMBING;
    if (category_is_request_loop(name))
        return ROLE_REQUEST_LOOP;
    if (category_is_request_pipeline(name))
        return ROLE_PIPELINE;
    if (category_is_utility(name))
        return ROLE_UTILITY;
    return category_is_framework(profile, function) ? ROLE_FRAMEWORK : ROLE_APP;
}

static struct traits *list_traits(const struct profile *profile)
{
    struct traits *traits = calloc(profile->functions.count + 1, sizeof(*traits));
    for (size_t i = 0; traits && i < profile->functions.count; i++) {
        const struct profile_function *function = &profile->functions.items[i];
        const char *name = profile_string(profile, function->name);
        traits[i] = (struct traits){
            .method = hash_bytes(name, strlen(name), 0),
            .role = role_of(profile, function),
            .plumbing = category_of_plumbing(name),
            .is_awaiting = function->is_awaiting,
            .is_marker = function->kind == FRAME_MARKER,
            .is_placeholder = function->is_placeholder,
        };
    }
    return traits;
}

static const struct traits *traits_at(const struct draft *draft, const struct stack_tree *tree, uint32_t node)
{
    return &draft->traits[stack_tree_node(tree, node).frame];
}

static uint64_t edge_key(uint64_t caller, uint64_t callee)
{
    return hash_mix(caller) + callee;
}

/* The node below which a frame that is no plumbing goes. */
static uint32_t find_caller(const struct draft *draft, const struct trail *trail, const struct traits *frame,
                            enum entry entry)
{
    const struct stack_tree *tree = &draft->stacks.tree;
    if (frame->role == ROLE_OTHER || frame->role == ROLE_TRUNCATION || frame->role == ROLE_HELD_BY ||
        (frame->role == ROLE_UTILITY && !frame->is_awaiting))
        return trail->end; /* the time is the plumbing's own */
    if (frame->role == ROLE_APP && trail->before_pipeline != trail->before_plumbing)
        return trail->before_pipeline;
    /* The method that starts a state machine has the same name as its body. */
    if (entry == ENTRY_STARTED && !trail->ends_in_body && trail->before_plumbing != trail->root &&
        traits_at(draft, tree, trail->before_plumbing)->method == frame->method)
        return stack_tree_node(tree, trail->before_plumbing).parent;
    return trail->before_plumbing;
}

/* Whether it can be an async method. What else runs where one is resumed, such as the allocator, is not. */
static bool may_be_async(const struct traits *frame)
{
    return !frame->is_placeholder &&
           (frame->role >= ROLE_REQUEST_LOOP || (frame->role == ROLE_UTILITY && frame->is_awaiting));
}

/* What resumes a method has not called it, even where the method has no marks. Without the plumbing between them, the
 * callee that has just completed would look like its caller. */
static bool starts_anew(enum entry entry, const struct traits *frame)
{
    if (frame->role == ROLE_REQUEST_LOOP)
        return true;
    return frame->is_awaiting ? entry != ENTRY_AWAITED : entry == ENTRY_RESUMED && may_be_async(frame);
}

static enum entry entry_after(const struct traits *frame, enum entry earlier)
{
    if (frame->is_awaiting)
        return ENTRY_AWAITED;
    if (frame->role == ROLE_STUB || (frame->plumbing == PLUMBING_CONTEXT && earlier == ENTRY_RESUMED))
        return earlier;
    if (frame->plumbing == PLUMBING_RESUMER)
        return ENTRY_RESUMED;
    return frame->plumbing == PLUMBING_STARTER ? ENTRY_STARTED : ENTRY_CALLED;
}

static int follow(struct draft *draft, struct trail *trail, uint32_t function)
{
    const struct traits *frame = &draft->traits[function];
    const enum entry entry = trail->next_entry;
    if (starts_anew(entry, frame))
        *trail = (struct trail){trail->root, trail->root,           trail->root,
                                trail->root, trail->last_on_thread, .is_in_request = frame->role == ROLE_REQUEST_LOOP};
    trail->last_on_thread = frame->is_awaiting ? trail->last_on_thread : function + 1;
    trail->next_entry = entry_after(frame, entry);
    if (frame->role == ROLE_RESUMED)
        return 0;
    const bool follows_plumbing = trail->end != trail->before_plumbing;
    if (frame->role == ROLE_PLUMBING || (frame->role == ROLE_STUB && (follows_plumbing || entry == ENTRY_AWAITED)))
        return stack_tree_descend(&draft->stacks.tree, &trail->end, function);

    const bool is_label =
        frame->is_marker && !frame->is_awaiting && frame->role == ROLE_OTHER && trail->end == trail->root;
    trail->end = find_caller(draft, trail, frame, entry);
    if (stack_tree_descend(&draft->stacks.tree, &trail->end, function) < 0)
        return -ENOMEM;
    trail->before_plumbing = trail->end;
    trail->ends_in_body = entry != ENTRY_CALLED || frame->is_awaiting;
    if (!trail->is_in_request || (frame->role != ROLE_PIPELINE && frame->role != ROLE_STUB))
        trail->before_pipeline = trail->end;
    if (is_label || frame->role == ROLE_HELD_BY) {
        trail->root = trail->end;
        trail->is_in_request = false;
    }
    return 0;
}

/* `node` is the frame's in the draft, so an edge leads past what that has dropped. */
static int learn(struct awaits *awaits, const struct draft *draft, const struct traits *frame, enum entry entry,
                 uint32_t node)
{
    if (!may_be_async(frame) || (entry == ENTRY_CALLED && !frame->is_awaiting))
        return 0;
    if (entry != ENTRY_AWAITED && !frame->is_awaiting)
        return hash_map_set_number(&awaits->state_machines, frame->method, 1);
    const uint32_t parent = stack_tree_node(&draft->stacks.tree, node).parent;
    const struct traits *caller = parent ? traits_at(draft, &draft->stacks.tree, parent) : NULL;
    if (caller && caller->is_awaiting &&
        hash_map_set_number(&awaits->edges, edge_key(caller->method, frame->method), 1) < 0)
        return -ENOMEM;
    return hash_map_set_number(&awaits->links, frame->method, 1);
}

/* The first pass cuts each stack, drops the plumbing and the pipeline, and adds to `awaits`. */
static int make_draft(struct draft *draft, const struct profile *profile, struct awaits *awaits)
{
    const struct stack_tree *tree = &profile->tree;
    AUTO_FREE struct trail *trails = calloc(tree->nodes.count + 1, sizeof(*trails));
    draft->traits = list_traits(profile);
    draft->stacks.by_stack = calloc(tree->nodes.count + 1, sizeof(*draft->stacks.by_stack));
    if (!trails || !draft->traits || !draft->stacks.by_stack)
        return -ENOMEM;
    for (uint32_t node = 1; node <= tree->nodes.count; node++) {
        const struct stack_node edge = stack_tree_node(tree, node);
        trails[node] = trails[edge.parent];
        if (follow(draft, &trails[node], edge.frame) < 0 ||
            learn(awaits, draft, &draft->traits[edge.frame], trails[edge.parent].next_entry, trails[node].end) < 0)
            return -ENOMEM;
        draft->stacks.by_stack[node] = trails[node].end;
        /* A stack that ends in the marker was taken in the code that resumes, which stays its leaf. */
        if (draft->traits[edge.frame].role == ROLE_RESUMED && trails[node].last_on_thread &&
            stack_tree_descend(&draft->stacks.tree, &draft->stacks.by_stack[node], trails[node].last_on_thread - 1) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int learn_from_peer(struct awaits *awaits, const struct profile *peer)
{
    AUTO(draft_done) struct draft draft = {0};
    return make_draft(&draft, peer, awaits);
}

/* How far the second pass has come along a stack. Both are nodes of the result. */
struct bridge {
    uint32_t awaiter; /* the last link, if only managed code that is not async has followed it; else 0 */
    uint32_t end;
};

/* The node below which a link goes. */
static uint32_t find_awaiter(const struct draft *draft, const struct awaits *awaits, const struct stack_tree *tree,
                             struct bridge bridge, uint64_t method)
{
    if (!bridge.awaiter)
        return bridge.end;
    const uint64_t awaiter = traits_at(draft, tree, bridge.awaiter)->method;
    if (hash_map_number(&awaits->edges, edge_key(awaiter, method)))
        return bridge.awaiter;
    /* It does not await itself, so the frame before is an overload, or the code that starts it. */
    return awaiter == method && bridge.awaiter == bridge.end ? stack_tree_node(tree, bridge.end).parent : bridge.end;
}

/* The second pass drops methods that only hand a task on, which are gone once that task has had to wait. */
static int drop_go_betweens(const struct draft *draft, const struct awaits *awaits, size_t stack_count,
                            struct logical_stacks *stacks)
{
    const struct stack_tree *drafted = &draft->stacks.tree;
    AUTO_FREE struct bridge *bridges = calloc(drafted->nodes.count + 1, sizeof(*bridges));
    stacks->by_stack = calloc(stack_count + 1, sizeof(*stacks->by_stack));
    if (!bridges || !stacks->by_stack)
        return -ENOMEM;
    for (uint32_t node = 1; node <= drafted->nodes.count; node++) {
        const struct stack_node edge = stack_tree_node(drafted, node);
        const struct traits *frame = &draft->traits[edge.frame];
        const bool is_link = hash_map_number(&awaits->links, frame->method) != 0;
        struct bridge bridge = bridges[edge.parent];
        if (is_link)
            bridge.end = find_awaiter(draft, awaits, &stacks->tree, bridge, frame->method);
        if (stack_tree_descend(&stacks->tree, &bridge.end, edge.frame) < 0)
            return -ENOMEM;
        if (is_link || frame->is_marker || frame->role == ROLE_OTHER ||
            hash_map_number(&awaits->state_machines, frame->method))
            bridge.awaiter = is_link ? bridge.end : 0;
        bridges[node] = bridge;
    }
    for (size_t stack = 1; stack <= stack_count; stack++)
        stacks->by_stack[stack] = bridges[draft->stacks.by_stack[stack]].end;
    return 0;
}

bool logical_stacks_differ(const struct profile *profile)
{
    /* The first has only chains, which are not marked, and the second has two stacks in one. */
    return profile_has_awaiting_frames(profile) || profile->event == EVENT_AWAIT || profile->event == EVENT_LOCK;
}

int logical_stacks_init(struct logical_stacks *stacks, const struct profile *profile, const struct profile *peer)
{
    AUTO(awaits_done) struct awaits awaits = {0};
    AUTO(draft_done) struct draft draft = {0};
    if ((peer && learn_from_peer(&awaits, peer) < 0) || make_draft(&draft, profile, &awaits) < 0)
        return -ENOMEM;
    return drop_go_betweens(&draft, &awaits, profile->tree.nodes.count, stacks);
}

void logical_stacks_done(struct logical_stacks *stacks)
{
    stack_tree_done(&stacks->tree);
    free(TAKE(stacks->by_stack));
}
