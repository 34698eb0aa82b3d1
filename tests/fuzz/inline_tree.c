/* An inline tree, and the search in it. The input has a form; then, each behind its size, the tree, its bounds, and the
 * IL of some methods. */
#include "tests/fuzz/fuzz.h"

#include "symbolizer/inline_origin.h"

#define OUTLINE_COUNT 4U
#define MAX_TRIED 64U

static const struct il_outline *outline_of(void *context, uint32_t node)
{
    const struct il_outline *outline = (const struct il_outline *)context + node % OUTLINE_COUNT;
    return outline->steps.count > 0 ? outline : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    const enum debug_info_form form = cursor_u8(&in) % (DEBUG_INFO_OF_11 + 1);
    const struct cursor nodes = cursor_split(&in, cursor_u8(&in));
    const struct cursor bounds = cursor_split(&in, cursor_u8(&in));
    const struct metadata metadata = {0};
    struct il_outline outlines[OUTLINE_COUNT] = {0};
    for (size_t i = 0; i < OUTLINE_COUNT; i++) {
        (void)il_outline_parse(cursor_split(&in, cursor_u8(&in)), &metadata, &outlines[i]);
        ARRAY_FOREACH(step, &outlines[i].steps) /* there is no metadata to name them */
            step->callee.method += step->callee.method ? step->offset % 3 : 0;
        outlines[i].name.method = il_indirect_key() + (uint32_t)i;
    }

    AUTO(inline_tree_done) struct inline_tree tree = {0};
    const struct inline_source source = {&tree, outline_of, outlines};
    const bool is_whole = (nodes.left > 0 ? inline_tree_parse(nodes, bounds, form, &tree)
                                          : inline_tree_of_bounds(bounds, form, &tree)) == 0;
    if (is_whole && size % 2)
        inline_calls_place(&tree, outline_of, outlines);
    for (uint32_t offset = 0; is_whole && offset < MAX_TRIED; offset++) {
        const struct inline_stretch *stretch = inline_tree_find_stretch(&tree, offset);
        const struct il_name callee = {offset % 4 ? il_indirect_key() + offset % 4 : 0, 0};
        if (stretch &&
            (inline_origin_of_work(&source, stretch->statement, offset % 2).node >= tree.nodes.count ||
             inline_origin_of_call(&source, stretch->statement, callee, offset % 3).node >= tree.nodes.count))
            abort();
    }
    for (size_t i = 0; i < OUTLINE_COUNT; i++)
        il_outline_done(&outlines[i]);
    return 0;
}
