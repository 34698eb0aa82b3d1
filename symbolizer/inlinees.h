/* The inline trees of a process's JIT methods, and the methods that are in them. Each is read once, when a sample first
 * needs it. Set `assemblies`, and leave the rest zero. */
#pragma once

#include "symbolizer/assembly/il_outline.h"
#include "symbolizer/clr/inline_tree.h"
#include "symbolizer/jit_methods.h"

/* A method of a tree, which may be its root. */
struct inlinee {
    struct frame frame;
    uint64_t method_desc;
    struct il_outline outline;
    bool has_outline;
    bool is_collectible;
    bool is_async_thunk;
    bool has_tried_name;
    struct kept_name name; /* none until it has been named */
};

struct inlinees {
    struct loaded_assemblies *assemblies;
    struct hash_map tree_by_method;
    struct hash_map by_method_desc; /* and by the lease, under which alone that of a collectible method is its own */
    struct arena storage;
    struct allowance allowance;
};

struct rooted_tree {
    struct inlinees *inlinees;
    struct jit_method *root;
    const struct inline_tree *tree;
};

/* An inline_outline_fn, with a rooted tree as its context. */
const struct il_outline *inlinees_outline_of(void *rooted_tree, uint32_t node);
/* NULL if nothing is known to be inlined in the method. */
const struct inline_tree *inlinees_tree_of(struct inlinees *inlinees, struct jit_method *method);
/* A method in the tree of `root`. NULL if memory has run out. */
struct inlinee *inlinees_get(struct inlinees *inlinees, const struct jit_method *root, uint64_t method_desc);
/* Its frame, marked as inlined. NULL if it has no name. */
struct frame *inlinees_frame_of(struct inlinees *inlinees, struct inlinee *inlinee);
/* Call it when the JIT methods are forgotten. Leaves it empty, and ready for use again. */
void inlinees_done(struct inlinees *inlinees);
