#include "symbolizer/clr/inline_tree.h"

#include "base/macros.h"

/* Most numbers are the difference from the one in the entry before, with the sign in the lowest bit. */
static uint32_t read_next(struct bit_reader *reader, uint32_t last)
{
    const uint32_t step = read_nibbles(reader);
    return step & 1 ? last - (step >> 1) : last + (step >> 1);
}

static int read_nodes(struct bit_reader *reader, uint32_t count, struct inline_tree *tree)
{
    struct inline_node node = {.call_offset = DEBUG_INFO_PROLOGUE};
    while (tree->nodes.count < count) {
        node.method_desc = read_bits(reader, 32);
        node.method_desc |= (uint64_t)read_bits(reader, 32) << 32;
        node.last_call_offset = node.call_offset = read_next(reader, node.call_offset);
        node.first_child = read_next(reader, node.first_child);
        node.next_sibling = read_next(reader, node.next_sibling);
        if (reader->in->failed || node.first_child >= count || node.next_sibling >= count)
            return -EBADMSG;
        if (ARRAY_PUSH(&tree->nodes, node) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* False unless each node but the first is the child of exactly one that comes before it. */
static bool link_parents(struct inline_node *nodes, size_t count)
{
    for (uint32_t parent = 0; parent < count; parent++) {
        if ((parent > 0 && nodes[parent].depth == 0) || nodes[parent].depth >= INLINE_TREE_MAX_DEPTH)
            return false;
        for (uint32_t child = nodes[parent].first_child; child; child = nodes[child].next_sibling) {
            if (nodes[child].depth > 0)
                return false;
            nodes[child].parent = parent;
            nodes[child].depth = nodes[parent].depth + 1;
        }
    }
    return true;
}

/* A statement that has left no code gives way to the next. */
static int add_stretch(struct inline_tree *tree, struct inline_stretch stretch)
{
    if (tree->stretches.count > 0 && tree->stretches.items[tree->stretches.count - 1].start == stretch.start)
        tree->stretches.count--;
    return tree->stretches.count < INLINE_TREE_MAX_STATEMENTS ? ARRAY_PUSH(&tree->stretches, stretch) : -EBADMSG;
}

/* The ordinary bounds, as they are merged in. Only they tell where prologues, epilogues and the JIT's own blocks start.
 */
struct breaks {
    struct debug_info_bounds next;
    bool has_next;
};

/* Of several bounds at one offset, the last has the code. */
static struct debug_info_bounds take_bound(struct breaks *breaks)
{
    struct debug_info_bounds bound;
    do {
        bound = breaks->next;
        breaks->has_next = debug_info_next_bound(&breaks->next);
    } while (breaks->has_next && breaks->next.start == bound.start);
    return bound;
}

/* Each bound before `end` ends the stretch that it falls into, unless both are the start of one statement. */
static int add_breaks(struct inline_tree *tree, struct breaks *breaks, uint64_t end)
{
    int result = 0;
    while (breaks->has_next && breaks->next.start < end && result == 0) {
        const struct debug_info_bounds bound = take_bound(breaks);
        const size_t count = tree->stretches.count;
        if (bound.il_offset >= DEBUG_INFO_EPILOGUE || count == 0 ||
            tree->stretches.items[count - 1].start != bound.start)
            result = add_stretch(tree, (struct inline_stretch){(uint32_t)bound.start, {0, DEBUG_INFO_UNMAPPED}});
    }
    return result;
}

static int read_stretches(struct bit_reader *reader, uint32_t count, struct breaks *breaks, struct inline_tree *tree)
{
    struct inline_place place = {0, DEBUG_INFO_PROLOGUE};
    for (uint64_t start = 0; count > 0; count--) {
        start += read_nibbles(reader);
        place.node = read_next(reader, place.node);
        place.il_offset = read_next(reader, place.il_offset);
        (void)read_nibbles(reader); /* flags */
        if (reader->in->failed || start > UINT32_MAX || place.node >= tree->nodes.count)
            return -EBADMSG;
        int result = add_breaks(tree, breaks, start);
        if (result == 0)
            result = add_stretch(tree, (struct inline_stretch){(uint32_t)start, place});
        if (result == 0)
            result = ARRAY_PUSH(&tree->statements, place);
        if (result < 0)
            return result;
    }
    return add_breaks(tree, breaks, UINT32_MAX);
}

static int compare_places(const void *left_pointer, const void *right_pointer)
{
    const struct inline_place *left = left_pointer;
    const struct inline_place *right = right_pointer;
    return left->node != right->node ? COMPARE(left->node, right->node) : COMPARE(left->il_offset, right->il_offset);
}

static void sort_statements(struct inline_tree *tree)
{
    ARRAY_SORT(&tree->statements, compare_places);
    size_t kept = 0;
    ARRAY_FOREACH(place, &tree->statements)
        if (kept == 0 || compare_places(place, &tree->statements.items[kept - 1]) != 0)
            tree->statements.items[kept++] = *place;
    tree->statements.count = kept;
}

int inline_tree_parse(struct cursor in, struct cursor bounds, enum debug_info_form form, struct inline_tree *tree)
{
    struct bit_reader reader = {.in = &in};
    const uint32_t node_count = read_nibbles(&reader);
    const uint32_t statement_count = read_nibbles(&reader);
    if (in.failed || node_count > INLINE_TREE_MAX_NODES || statement_count > INLINE_TREE_MAX_STATEMENTS)
        return -EBADMSG;
    if (node_count < 2)
        return -ENOENT;
    int result = read_nodes(&reader, node_count, tree);
    if (result < 0 || !link_parents(tree->nodes.items, tree->nodes.count))
        return result < 0 ? result : -EBADMSG;

    struct breaks breaks = {.next = debug_info_open_bounds(&bounds, form)};
    breaks.has_next = debug_info_next_bound(&breaks.next);
    result = read_stretches(&reader, statement_count, &breaks, tree);
    sort_statements(tree);
    return result == 0 && (bounds.failed || in.left > 0) ? -EBADMSG : result;
}

int inline_tree_of_bounds(struct cursor bounds, enum debug_info_form form, struct inline_tree *tree)
{
    int result = ARRAY_PUSH(&tree->nodes, (struct inline_node){0});
    for (struct debug_info_bounds bound = debug_info_open_bounds(&bounds, form);
         result == 0 && debug_info_next_bound(&bound);) {
        const struct inline_place place = {0, bound.il_offset};
        result = add_stretch(tree, (struct inline_stretch){(uint32_t)bound.start, place});
        if (result == 0 && place.il_offset < DEBUG_INFO_EPILOGUE)
            result =
                tree->statements.count < INLINE_TREE_MAX_STATEMENTS ? ARRAY_PUSH(&tree->statements, place) : -EBADMSG;
    }
    sort_statements(tree);
    return bounds.failed ? -EBADMSG : result;
}

const struct inline_stretch *inline_tree_find_stretch(const struct inline_tree *tree, uint32_t native_offset)
{
    size_t low = 0;
    for (size_t high = tree->stretches.count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (tree->stretches.items[middle].start <= native_offset)
            low = middle + 1;
        else
            high = middle;
    }
    const struct inline_stretch *found = low > 0 ? &tree->stretches.items[low - 1] : NULL;
    return found && found->statement.il_offset < DEBUG_INFO_EPILOGUE ? found : NULL;
}

/* The offset of the statement with that index, if it is one of the node's. */
static uint32_t offset_in(const struct inline_tree *tree, uint32_t node, size_t index, uint32_t otherwise)
{
    const bool is_of_node = index < tree->statements.count && tree->statements.items[index].node == node;
    return is_of_node ? tree->statements.items[index].il_offset : otherwise;
}

struct inline_span inline_tree_find_span(const struct inline_tree *tree, struct inline_place place)
{
    size_t low = 0;
    for (size_t high = tree->statements.count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (compare_places(&tree->statements.items[middle], &place) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return (struct inline_span){offset_in(tree, place.node, low - 1, 0), offset_in(tree, place.node, low, UINT32_MAX),
                                offset_in(tree, place.node, low - 2, DEBUG_INFO_UNMAPPED)};
}

size_t inline_tree_bytes(const struct inline_tree *tree)
{
    return tree->nodes.capacity * sizeof(*tree->nodes.items) +
           tree->stretches.capacity * sizeof(*tree->stretches.items) +
           tree->statements.capacity * sizeof(*tree->statements.items);
}

void inline_tree_done(struct inline_tree *tree)
{
    ARRAY_DONE(&tree->nodes);
    ARRAY_DONE(&tree->stretches);
    ARRAY_DONE(&tree->statements);
}
