#include "userspace/profile/method_totals.h"

/* Walks the tree depth first, without recursion, counting how often each function is on the path. */
static int mark_outermost(struct method_totals *totals)
{
    const struct stack_tree *tree = &totals->stacks->tree;
    AUTO_FREE uint32_t *next_child = calloc(tree->nodes.count + 1, sizeof(*next_child));
    AUTO_FREE uint32_t *sibling = calloc(tree->nodes.count + 1, sizeof(*sibling));
    AUTO_FREE uint32_t *on_path = calloc(totals->stacks->functions.count + 1, sizeof(*on_path));
    if (!next_child || !sibling || !on_path)
        return -ENOMEM;
    for (uint32_t node = 1; node <= tree->nodes.count; node++) {
        sibling[node] = next_child[stack_tree_node(tree, node).parent];
        next_child[stack_tree_node(tree, node).parent] = node;
    }
    for (uint32_t node = 0; node != 0 || next_child[0] != 0;) {
        const uint32_t child = next_child[node];
        if (child) {
            next_child[node] = sibling[child];
            totals->is_outermost[child] = on_path[stack_tree_node(tree, child).frame]++ == 0;
            node = child;
        } else {
            on_path[stack_tree_node(tree, node).frame]--;
            node = stack_tree_node(tree, node).parent;
        }
    }
    return 0;
}

int method_totals_init(struct method_totals *totals, const struct exhibit *exhibit, enum exhibit_side side)
{
    const struct stack_tree *tree = &exhibit->stacks->tree;
    const struct exhibit_column *column = &exhibit->sides[side];
    *totals = (struct method_totals){
        .stacks = exhibit->stacks,
        .functions = calloc(exhibit->stacks->functions.count + 1, sizeof(*totals->functions)),
        .node_totals = calloc(tree->nodes.count + 1, sizeof(*totals->node_totals)),
        .is_outermost = calloc(tree->nodes.count + 1, sizeof(*totals->is_outermost)),
    };
    if (!totals->functions || !totals->node_totals || !totals->is_outermost || mark_outermost(totals) < 0)
        return -ENOMEM;
    for (uint32_t node = (uint32_t)tree->nodes.count; node > 0; node--) {
        const struct stack_node edge = stack_tree_node(tree, node);
        const double self = (double)column->self[node] * column->factor;
        totals->node_totals[node] += self;
        totals->node_totals[edge.parent] += totals->node_totals[node];
        totals->functions[edge.frame].self += self;
        if (totals->is_outermost[node])
            totals->functions[edge.frame].total += totals->node_totals[node];
    }
    return 0;
}

void method_totals_done(struct method_totals *totals)
{
    free(totals->functions);
    free(totals->node_totals);
    free(totals->is_outermost);
}
