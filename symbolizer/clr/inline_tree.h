/* What the runtime keeps of a JIT method under DOTNET_RichDebugInfo=1: the methods that were inlined into it, and for
 * each stretch of its code the statement that it came from, in any of them. */
#pragma once

#include "base/array.h"
#include "symbolizer/assembly/debug_info.h"

#define INLINE_TREE_MAX_NODES 8192U
#define INLINE_TREE_MAX_DEPTH 64U
#define INLINE_TREE_MAX_STATEMENTS 262144U
#define INLINE_SOMEWHERE DEBUG_INFO_EPILOGUE /* in place of an IL offset */

/* Node 0 is the method itself, so 0 stands for no child and no sibling. A parent comes before its children. */
struct inline_node {
    uint64_t method_desc;
    uint32_t call_offset, last_call_offset; /* in the parent's IL. If they differ, the call is one of several */
    uint32_t parent, first_child, next_sibling;
    uint32_t depth;
};

/* A place in the IL of one node. */
struct inline_place {
    uint32_t node, il_offset;
};

struct inline_stretch {
    uint32_t start;                /* from the method's start. It ends where the next one starts */
    struct inline_place statement; /* its offset is DEBUG_INFO_UNMAPPED for a prologue and the like */
};

/* From one statement of a node that has code up to the next. */
struct inline_span {
    uint32_t start, end;
    uint32_t earlier; /* the start of the one before; DEBUG_INFO_UNMAPPED if there is none */
};

struct inline_tree {
    ARRAY(struct inline_node) nodes;
    ARRAY(struct inline_stretch) stretches;
    ARRAY(struct inline_place) statements; /* sorted, and each once */
};

/* The place that calls a node. Its offset is INLINE_SOMEWHERE if that is not known. */
static inline struct inline_place inline_tree_call_of(const struct inline_tree *tree, uint32_t index)
{
    const struct inline_node *node = &tree->nodes.items[index];
    return (struct inline_place){node->parent,
                                 node->call_offset == node->last_call_offset ? node->call_offset : INLINE_SOMEWHERE};
}

/* Fills a zeroed `tree`, which must be released after a failure too. `bounds` is the method's ordinary table. -ENOENT
 * if nothing was inlined, -EBADMSG if it is damaged or past a limit. */
int inline_tree_parse(struct cursor in, struct cursor bounds, enum debug_info_form form, struct inline_tree *tree);
/* The same for a method that has only its ordinary table: the tree is the method alone. */
int inline_tree_of_bounds(struct cursor bounds, enum debug_info_form form, struct inline_tree *tree);
/* NULL if the code at that offset belongs to no statement. */
const struct inline_stretch *inline_tree_find_stretch(const struct inline_tree *tree, uint32_t native_offset);
/* The span that holds a place. Before a node's first statement it starts at 0. */
struct inline_span inline_tree_find_span(const struct inline_tree *tree, struct inline_place place);
size_t inline_tree_bytes(const struct inline_tree *tree);
void inline_tree_done(struct inline_tree *tree);
