#include "userspace/profile/stack_tree.h"

#include <stdbool.h>

int stack_tree_descend(struct stack_tree *tree, uint32_t *node, uint32_t frame)
{
    const uint32_t first = *node ? tree->nodes.items[*node - 1].first_child : 0;
    if (first && tree->nodes.items[first - 1].frame == frame) {
        *node = first;
        return 0;
    }
    const bool is_hashed = first || !*node;
    const uint64_t edge = (uint64_t)*node << 32 | frame;
    uint64_t child = is_hashed ? hash_map_number(&tree->node_by_edge, edge) : 0;
    if (!child) {
        child = tree->nodes.count + 1;
        if (child > UINT32_MAX || ARRAY_PUSH(&tree->nodes, (struct stack_node){*node, frame, 0}) < 0 ||
            (is_hashed && hash_map_set_number(&tree->node_by_edge, edge, child) < 0))
            return -ENOMEM;
        if (!is_hashed)
            tree->nodes.items[*node - 1].first_child = (uint32_t)child;
    }
    *node = (uint32_t)child;
    return 0;
}

int stack_tree_graft(struct stack_tree *tree, const struct stack_tree *other, const uint32_t *frames, uint32_t *nodes)
{
    nodes[0] = 0;
    for (uint32_t node = 1; node <= other->nodes.count; node++) {
        const struct stack_node edge = stack_tree_node(other, node);
        nodes[node] = nodes[edge.parent];
        if (stack_tree_descend(tree, &nodes[node], frames[edge.frame]) < 0)
            return -ENOMEM;
    }
    return 0;
}

void stack_tree_done(struct stack_tree *tree)
{
    ARRAY_DONE(&tree->nodes);
    hash_map_done(&tree->node_by_edge);
}
