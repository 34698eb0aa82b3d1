#include "symbolizer/inline_calls.h"

#include "base/macros.h"

#define MAX_TRIES 2000000 /* of a step for a method, in one tree */

struct child {
    struct inline_node *node;
    const struct il_outline *outline;
    size_t first, last; /* of the steps that fit it */
};

struct family {
    const struct il_outline *parent;
    ARRAY(struct child) children; /* in the order in which they were inlined; only those that some step fits */
    size_t tries;
};

bool inline_calls_fit(const struct il_step *step, const struct il_outline *inlined)
{
    if (!step->callee.method || !inlined)
        return step->callee.method;
    if (step->effect == IL_CREATES && inlined->name.type == il_name_of_raw("MulticastDelegate::").type)
        return true; /* the runtime has several constructors for a delegate, by other names */
    return il_step_names(step, inlined->name, inlined->is_virtual) || step->callee.method == il_indirect_key();
}

/* The nearest step that fits, from `index` on in that direction; or one out of range. */
static size_t seek(struct family *family, const struct child *child, size_t index, int direction)
{
    for (; index < family->parent->steps.count; index += (size_t)direction) {
        if (++family->tries > MAX_TRIES)
            return SIZE_MAX;
        if (inline_calls_fit(&family->parent->steps.items[index], child->outline))
            break;
    }
    return index;
}

/* The JIT inlines in the order of the IL, and leaves some calls out. So a child's call is no earlier than when each
 * takes the first that is left, and no later than when each takes the last. False if they cannot be in order. */
static bool line_up(struct family *family, int direction)
{
    const size_t count = family->children.count;
    size_t index = direction > 0 ? 0 : family->parent->steps.count - 1;
    for (size_t i = 0; i < count; i++, index += (size_t)direction) {
        struct child *child = &family->children.items[direction > 0 ? i : count - 1 - i];
        index = seek(family, child, index, direction);
        if (index >= family->parent->steps.count)
            return false;
        *(direction > 0 ? &child->first : &child->last) = index;
    }
    return true;
}

static void set_offsets(const struct family *family, const struct child *child)
{
    child->node->call_offset = family->parent->steps.items[child->first].offset;
    child->node->last_call_offset = family->parent->steps.items[child->last].offset;
}

/* A parent's children stand in the tree in the order in which they were inlined, but are linked from the last. */
static int compare_children(const void *left, const void *right)
{
    return COMPARE(((const struct child *)left)->node, ((const struct child *)right)->node);
}

void inline_calls_place(struct inline_tree *tree, inline_outline_fn *outline_of, void *context)
{
    struct inline_node *nodes = tree->nodes.items;
    struct family family = {0};
    for (uint32_t parent = 0; parent < tree->nodes.count; parent++) {
        family.parent = nodes[parent].first_child ? outline_of(context, parent) : NULL;
        family.children.count = 0;
        bool is_whole = true;
        for (uint32_t index = nodes[parent].first_child; index; index = nodes[index].next_sibling) {
            struct child child = {&nodes[index], outline_of(context, index), 0, 0};
            child.node->call_offset = 0;
            child.node->last_call_offset = UINT32_MAX;
            if (!family.parent)
                continue;
            child.first = seek(&family, &child, 0, 1);
            child.last = seek(&family, &child, family.parent->steps.count - 1, -1);
            if (MAX(child.first, child.last) >= family.parent->steps.count)
                continue; /* such as a helper of the runtime's, which the IL does not name */
            set_offsets(&family, &child);
            if (child.outline)
                is_whole &= ARRAY_PUSH(&family.children, child) == 0;
        }
        ARRAY_SORT(&family.children, compare_children);
        if (family.children.count > 1 && is_whole && line_up(&family, 1) && line_up(&family, -1))
            ARRAY_FOREACH(child, &family.children)
                set_offsets(&family, child);
    }
    ARRAY_DONE(&family.children);
}
