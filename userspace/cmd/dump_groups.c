#include "userspace/cmd/dump_groups.h"

#include "userspace/profile/category.h"

static int compare_groups(const void *left, const void *right)
{
    const struct thread_group *a = left, *b = right;
    if ((a->first->state == DUMP_IDLE) != (b->first->state == DUMP_IDLE))
        return a->first->state == DUMP_IDLE ? 1 : -1;
    if (a->threads.count != b->threads.count)
        return COMPARE(b->threads.count, a->threads.count);
    return a->first->state != b->first->state ? COMPARE(a->first->state, b->first->state)
                                              : COMPARE(a->first->tid, b->first->tid);
}

int thread_groups_init(struct thread_groups *groups, const struct dump *dump, thread_key_fn *find_key,
                       const void *context)
{
    AUTO(hash_map_done) struct hash_map index_by_key = {0}; /* + 1 */
    ARRAY_FOREACH(thread, &dump->threads) {
        const uint64_t key = find_key(context, thread);
        if (!key)
            continue;
        uint64_t found = hash_map_number(&index_by_key, key);
        if (!found && (ARRAY_PUSH(&groups->groups, (struct thread_group){.first = thread}) < 0 ||
                       hash_map_set_number(&index_by_key, key, found = groups->groups.count) < 0))
            return -ENOMEM;
        if (ARRAY_PUSH(&groups->groups.items[found - 1].threads, thread) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(&groups->groups, compare_groups);
    return 0;
}

void thread_groups_done(struct thread_groups *groups)
{
    ARRAY_FOREACH(group, &groups->groups)
        ARRAY_DONE(&group->threads);
    ARRAY_DONE(&groups->groups);
}

uint64_t thread_groups_key(const struct dump_thread *thread, uint32_t stack)
{
    const uint32_t parts[] = {stack, thread->state, thread->reason, thread->endpoint};
    return hash_bytes(parts, sizeof(parts), 0) | 1;
}

const char *dump_place(const struct dump *dump, uint32_t stack)
{
    const struct profile *stacks = &dump->stacks;
    const char *best = "an unknown place";
    unsigned best_rank = 0;
    for (; stack; stack = stack_tree_node(&stacks->tree, stack).parent) {
        const struct profile_function *function = profile_leaf(stacks, stack);
        const char *name = profile_string(stacks, function->name);
        unsigned rank = 1;
        if (function->kind == FRAME_MANAGED && category_of(stacks, function) == CATEGORY_APP)
            rank = function->is_awaiting ? 3 : 4;
        else if (function->kind == FRAME_MANAGED)
            rank = category_is_utility(name) ? 2 : 3;
        if (rank > best_rank) {
            best = name;
            best_rank = rank;
        }
    }
    return best;
}
