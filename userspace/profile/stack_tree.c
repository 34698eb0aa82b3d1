#include "userspace/profile/stack_tree.h"

int stack_tree_descend(struct stack_tree *tree, uint32_t *node, uint32_t frame)
{
    const uint64_t edge = (uint64_t)*node << 32 | frame;
    uint64_t child = hash_map_number(&tree->node_by_edge, edge);
    if (!child) {
        child = tree->nodes.count + 1;
        if (child > UINT32_MAX || ARRAY_PUSH(&tree->nodes, (struct stack_node){*node, frame}) < 0 ||
            hash_map_set_number(&tree->node_by_edge, edge, child) < 0)
            return -ENOMEM;
    }
    *node = (uint32_t)child;
    return 0;
}

void stack_tree_done(struct stack_tree *tree)
{
    ARRAY_DONE(&tree->nodes);
    hash_map_done(&tree->node_by_edge);
}
