#include "userspace/profile/breakdown.h"

/* The names are a profile's strings, so equal ones have one address. */
static int add(struct breakdown_rows *rows, struct breakdown_row row)
{
    const uint64_t key = hash_bytes(&(const char *[]){row.name, row.reason, row.holder}, 3 * sizeof(char *), 0);
    const uint64_t found = hash_map_number(&rows->index_by_key, key);
    if (found) {
        rows->all.items[found - 1].weight += row.weight;
        return 0;
    }
    return ARRAY_PUSH(&rows->all, row) < 0 ? -ENOMEM : hash_map_set_number(&rows->index_by_key, key, rows->all.count);
}

static const char *name_method(const struct profile *profile, uint32_t app, uint32_t other)
{
    const uint32_t function = app != BLAME_NOBODY ? app : other;
    return function != BLAME_NOBODY ? profile_function_name(profile, function) : "[no managed code]";
}

static int add_wait(struct breakdown *breakdown, uint32_t node, double weight)
{
    const struct profile *profile = breakdown->blame.profile;
    const struct blamed_stack *stack = &breakdown->blame.stacks[node];
    const char *leaf = profile_string(profile, profile_leaf(profile, node)->name);
    const char *method = name_method(profile, stack->app, stack->managed);
    if (profile->event == EVENT_LOCK)
        return add(&breakdown->waits, (struct breakdown_row){name_method(profile, stack->waiter, stack->owner), "lock",
                                                             stack->managed != BLAME_NOBODY ? method : "[unknown]",
                                                             weight, stack->waiter != BLAME_NOBODY});
    const char *reason = string_after(leaf, profile->event == EVENT_AWAIT ? FRAME_AWAIT : FRAME_WAIT);
    return reason ? add(&breakdown->waits,
                        (struct breakdown_row){method, reason, NULL, weight, stack->owner != BLAME_NOBODY})
                  : 0;
}

static int compare_rows(const void *left_pointer, const void *right_pointer)
{
    const struct breakdown_row *left = left_pointer;
    const struct breakdown_row *right = right_pointer;
    if (left->is_of_app != right->is_of_app)
        return COMPARE(right->is_of_app, left->is_of_app);
    if (left->weight != right->weight)
        return COMPARE(right->weight, left->weight);
    const int by_name = strcmp(left->name, right->name);
    if (by_name || !left->reason)
        return by_name;
    return left->holder ? strcmp(left->holder, right->holder) : strcmp(left->reason, right->reason);
}

int breakdown_init(struct breakdown *breakdown, const struct exhibit *exhibit)
{
    const struct profile *profile = exhibit->stacks;
    const bool has_waits =
        profile->event == EVENT_WALL || profile->event == EVENT_AWAIT || profile->event == EVENT_LOCK;
    int result = blame_init(&breakdown->blame, profile);
    for (uint32_t node = 1; node <= profile->tree.nodes.count && result == 0; node++) {
        const struct blamed_stack *stack = &breakdown->blame.stacks[node];
        const double weight = (double)exhibit->sides[SIDE_AFTER].self[node];
        if (weight == 0)
            continue;
        breakdown->shares[stack->category] += weight;
        const char *package =
            stack->owner != BLAME_NOBODY ? profile_package(profile, &profile->functions.items[stack->owner]) : NULL;
        if (package)
            result = add(&breakdown->packages, (struct breakdown_row){package, .weight = weight});
        if (has_waits && result == 0)
            result = add_wait(breakdown, node, weight);
    }
    ARRAY_SORT(&breakdown->packages.all, compare_rows);
    ARRAY_SORT(&breakdown->waits.all, compare_rows);
    return result;
}

void breakdown_done(struct breakdown *breakdown)
{
    blame_done(&breakdown->blame);
    ARRAY_DONE(&breakdown->packages.all);
    ARRAY_DONE(&breakdown->waits.all);
    hash_map_done(&breakdown->packages.index_by_key);
    hash_map_done(&breakdown->waits.index_by_key);
}
