/* Stacks of numbers, stored so that common beginnings are shared. A node stands for the stack from the root down to
 * it. Node 0 is the empty stack, and every other node is greater than its parent. A zeroed tree is empty. */
#pragma once

#include "base/array.h"
#include "base/hash_map.h"

struct stack_node {
    uint32_t parent;
    uint32_t frame;
};

struct stack_tree {
    ARRAY(struct stack_node) nodes; /* by node - 1 */
    struct hash_map node_by_edge;
};

/* Moves `*node` down to its child with that frame, which is made if it is new. */
int stack_tree_descend(struct stack_tree *tree, uint32_t *node, uint32_t frame);
void stack_tree_done(struct stack_tree *tree);

static inline struct stack_node stack_tree_node(const struct stack_tree *tree, uint32_t node)
{
    return tree->nodes.items[node - 1];
}
