/* Stacks of numbers, stored so that common beginnings are shared. A node stands for the stack from the root down to
 * it. Node 0 is the empty stack, and every other node is greater than its parent. A zeroed tree is empty. */
#pragma once

#include "base/array.h"
#include "base/hash_map.h"

struct stack_node {
    uint32_t parent;
    uint32_t frame;
    uint32_t first_child; /* most nodes have one child, which then needs no entry in the hash table */
};

struct stack_tree {
    ARRAY(struct stack_node) nodes; /* by node - 1 */
    struct hash_map node_by_edge;
};

/* Moves `*node` down to its child with that frame, which is made if it is new. */
int stack_tree_descend(struct stack_tree *tree, uint32_t *node, uint32_t frame);
/* Adds all stacks of `other`, whose frames `frames` translates. `nodes` gets the node here for each node there. */
int stack_tree_graft(struct stack_tree *tree, const struct stack_tree *other, const uint32_t *frames, uint32_t *nodes);
void stack_tree_done(struct stack_tree *tree);

static inline struct stack_node stack_tree_node(const struct stack_tree *tree, uint32_t node)
{
    return tree->nodes.items[node - 1];
}
