#include "symbolizer/inlinees.h"

#include "symbolizer/clr/jit_debug_info.h"
#include "symbolizer/clr/method_desc.h"
#include "symbolizer/inline_calls.h"

#define BYTES_AROUND_ENTRY 80U /* its place in a map, and what malloc() adds */

const struct il_outline *inlinees_outline_of(void *rooted_tree, uint32_t node)
{
    const struct rooted_tree *rooted = rooted_tree;
    const struct inlinee *inlinee =
        inlinees_get(rooted->inlinees, rooted->root, rooted->tree->nodes.items[node].method_desc);
    return inlinee && inlinee->has_outline ? &inlinee->outline : NULL;
}

const struct inline_tree *inlinees_tree_of(struct inlinees *inlinees, struct jit_method *method)
{
    const struct clr_runtime *runtime = inlinees->assemblies->runtime;
    if (method->has_tried_tree || !clr_runtime_is_trusted(runtime))
        return hash_map_pointer(&inlinees->tree_by_method, method->frame.key);
    method->has_tried_tree = true;
    AUTO(inline_tree_done) struct inline_tree tree = {0};
    if (jit_debug_info_read_tree(runtime, method->body.debug_info, &tree) < 0 ||
        tree.nodes.items[0].method_desc != method->body.method_desc ||
        !allowance_take(&inlinees->allowance, sizeof(tree) + inline_tree_bytes(&tree) + BYTES_AROUND_ENTRY))
        return NULL;
    if (runtime->layout.debug_info_form != DEBUG_INFO_IN_NIBBLES)
        inline_calls_place(&tree, inlinees_outline_of, &(struct rooted_tree){inlinees, method, &tree});
    struct inline_tree *kept = arena_copy(&inlinees->storage, &tree, sizeof(tree));
    if (!kept || hash_map_set_pointer(&inlinees->tree_by_method, method->frame.key, kept) < 0)
        return NULL;
    tree = (struct inline_tree){0};
    return kept;
}

static void read_outline(struct inlinees *inlinees, struct inlinee *inlinee)
{
    struct loaded_assemblies *assemblies = inlinees->assemblies;
    struct method_desc identity;
    if (method_desc_read(assemblies->runtime, inlinee->method_desc, &identity) < 0 || identity.dynamic_name)
        return;
    /* Collectible code inlines lasting code too, which need not be read anew each time. */
    inlinee->is_collectible &= !hash_map_pointer(&assemblies->by_module, identity.module);
    inlinee->is_async_thunk = identity.is_async_thunk;
    if (identity.is_async_thunk) /* the IL of its row is not its own */
        return;
    AUTO(loaded_assembly_done) struct loaded_assembly passing = {0};
    const struct loaded_assembly *loaded =
        loaded_assemblies_find(assemblies, identity.module, inlinee->is_collectible, &passing);
    inlinee->has_outline =
        loaded && loaded->assembly &&
        il_outline_read(&loaded->assembly->metadata, identity.method_row, &inlinee->outline) == 0 &&
        allowance_take(&inlinees->allowance, inlinee->outline.steps.capacity * sizeof(struct il_step));
    if (!inlinee->has_outline)
        il_outline_done(&inlinee->outline);
}

static void describe(const struct frame *frame, struct frame_name *name)
{
    const struct inlinee *inlinee = frame->owner;
    frame_name_set_kept(name, &inlinee->name);
    text_add(&name->raw, FRAME_INLINED_MARK);
}

struct inlinee *inlinees_get(struct inlinees *inlinees, const struct jit_method *root, uint64_t method_desc)
{
    const uint64_t key = method_desc ^ hash_mix((uintptr_t)root->lease);
    struct inlinee *inlinee = hash_map_pointer(&inlinees->by_method_desc, key);
    if (inlinee || !allowance_take(&inlinees->allowance, sizeof(*inlinee) + BYTES_AROUND_ENTRY))
        return inlinee;
    inlinee = arena_alloc(&inlinees->storage, sizeof(*inlinee));
    if (!inlinee || hash_map_set_pointer(&inlinees->by_method_desc, key, inlinee) < 0)
        return NULL;
    *inlinee = (struct inlinee){{describe, .owner = inlinee}, method_desc, .is_collectible = root->lease != NULL};
    read_outline(inlinees, inlinee);
    return inlinee;
}

static void read_name(struct inlinees *inlinees, struct inlinee *inlinee)
{
    AUTO(frame_name_done) struct frame_name name = {0};
    struct method_traits traits;
    if (!loaded_assemblies_name_method(inlinees->assemblies, inlinee->method_desc, inlinee->is_collectible, &name,
                                       &traits) ||
        traits.is_dynamic || name.display.length == 0 ||
        !allowance_take(&inlinees->allowance, frame_name_kept_bytes(&name)))
        return;
    inlinee->name = frame_name_keep(&name, &inlinees->storage);
}

struct frame *inlinees_frame_of(struct inlinees *inlinees, struct inlinee *inlinee)
{
    if (!inlinee->has_tried_name)
        read_name(inlinees, inlinee);
    inlinee->has_tried_name = true;
    return inlinee->name.display ? &inlinee->frame : NULL;
}

void inlinees_done(struct inlinees *inlinees)
{
    HASH_MAP_FOREACH(slot, &inlinees->tree_by_method)
        inline_tree_done(slot->pointer);
    HASH_MAP_FOREACH(slot, &inlinees->by_method_desc)
        il_outline_done(&((struct inlinee *)slot->pointer)->outline);
    hash_map_done(&inlinees->tree_by_method);
    hash_map_done(&inlinees->by_method_desc);
    arena_done(&inlinees->storage);
    allowance_done(&inlinees->allowance);
    *inlinees = (struct inlinees){.assemblies = inlinees->assemblies};
}
