#include "userspace/profile/blame.h"

/* ASP.NET Core, or a middleware by its conventional name, as the frames between may have left by tail calls. */
static bool calls_handler(const struct blame *blame, uint32_t caller)
{
    const char *name = caller != BLAME_NOBODY ? profile_function_name(blame->profile, caller) : "";
    return string_after(name, "Microsoft.AspNetCore.") || string_ends_with(name, "Middleware.InvokeAsync") ||
           string_ends_with(name, "Middleware.Invoke");
}

static struct blamed_stack descend(const struct blame *blame, struct blamed_stack stack, uint32_t id)
{
    const struct profile_function *function = &blame->profile->functions.items[id];
    const char *name = profile_string(blame->profile, function->name);
    const enum category category = blame->categories[id];
    if (function->kind == FRAME_MARKER && strcmp(name, FRAME_HELD_BY) == 0)
        return (struct blamed_stack){BLAME_NOBODY, stack.app, stack.owner, BLAME_NOBODY, stack.category, false};
    stack.category = (uint8_t)category_under(stack.category, category);
    if (category == CATEGORY_GENERATED && category_is_request_pipeline(name) && calls_handler(blame, stack.managed))
        stack.app = BLAME_NOBODY; /* the handler may be inlined here, and a middleware is not to answer for it */
    if (category == CATEGORY_APP)
        stack.app = id;
    if (category == CATEGORY_APP || category == CATEGORY_PACKAGE)
        stack.owner = id;
    if (function->kind == FRAME_MANAGED)
        stack.managed = id;
    stack.is_work_item |= category == CATEGORY_FRAMEWORK && string_after(name, "System.Threading.ThreadPoolWorkQueue.");
    return stack;
}

int blame_init(struct blame *blame, const struct profile *profile)
{
    *blame = (struct blame){profile, malloc(profile->functions.count + 1),
                            calloc(profile->tree.nodes.count + 1, sizeof(*blame->stacks)), false};
    if (!blame->categories || !blame->stacks)
        return -ENOMEM;
    for (size_t id = 0; id < profile->functions.count; id++)
        blame->categories[id] = (uint8_t)category_of(profile, &profile->functions.items[id]);
    blame->stacks[0] =
        (struct blamed_stack){BLAME_NOBODY, BLAME_NOBODY, BLAME_NOBODY, BLAME_NOBODY, CATEGORY_OTHER, false};
    for (uint32_t node = 1; node <= profile->tree.nodes.count; node++) {
        const struct stack_node edge = stack_tree_node(&profile->tree, node);
        blame->stacks[node] = descend(blame, blame->stacks[edge.parent], edge.frame);
        blame->has_app_code |= blame->stacks[node].app != BLAME_NOBODY;
    }
    return 0;
}

void blame_done(struct blame *blame)
{
    free(blame->categories);
    free(blame->stacks);
}

/* Besides the threads that are known to be parked, these are idle: the framework's own, which wait for sockets, signals
 * and files, and a Main that waits for the rest of the program. */
bool blame_is_idle(const struct blame *blame, uint32_t node)
{
    const struct profile *profile = blame->profile;
    const char *reason =
        node ? string_after(profile_string(profile, profile_leaf(profile, node)->name), FRAME_WAIT) : NULL;
    if (!reason || strcmp(reason, "idle") == 0)
        return reason != NULL;
    const struct blamed_stack *stack = &blame->stacks[node];
    const bool is_event = strcmp(reason, "event") == 0;
    if (stack->owner != BLAME_NOBODY)
        return is_event && string_ends_with(profile_function_name(profile, stack->owner), ".Main");
    return blame->has_app_code && !stack->is_work_item &&
           (is_event || strcmp(reason, "I/O") == 0 || strcmp(reason, "sleep") == 0);
}
