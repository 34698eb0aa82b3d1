#include "symbolizer/site_inlined.h"

#include "symbolizer/clr/jit_debug_info.h"
#include "symbolizer/clr/method_desc.h"
#include "symbolizer/inline_origin.h"
#include "symbolizer/skid.h"
#include "symbolizer/source_lines.h"

struct inlined_site {
    struct inlining inlining;
    struct process_model *model;
    struct site_cache *cache; /* that it is in */
    struct jit_method *method;
    const struct inline_tree *tree;
    struct inline_place statement;
    bool is_interrupted, is_division;
    struct frame *own_frame; /* as it would be with no tree */
};

static struct inlinee *inlinee_at(const struct inlined_site *site, uint32_t node)
{
    return inlinees_get(&site->model->inlinees, site->method, site->tree->nodes.items[node].method_desc);
}

static struct inline_place find_call(const struct inline_source *source, struct inline_place statement,
                                     const struct frame *callee)
{
    AUTO(frame_name_done) struct frame_name name = {0};
    if (callee)
        frame_describe(callee, &name);
    const bool is_managed = callee && name.kind == FRAME_MANAGED;
    const struct il_name keys = is_managed ? il_name_of_raw(text_string(&name.raw)) : (struct il_name){0};
    return inline_origin_of_call(source, statement, keys,
                                 !keys.method || string_after(text_string(&name.module), "System.Private.CoreLib"));
}

static struct frame *with_line(const struct inlined_site *site, uint64_t method_desc, bool is_collectible,
                               uint32_t il_offset, struct frame *frame)
{
    struct frame *line = source_lines_of_il(site->model, method_desc, is_collectible, il_offset, frame);
    return line ? line : frame;
}

/* A thunk and the method that it has inlined are one frame, as they are where it calls that. */
static struct frame *inlined_frame(const struct inlined_site *site, struct inline_place place)
{
    struct inlinee *inlinee = inlinee_at(site, place.node);
    const bool is_root_again = site->method->traits.is_async_thunk && site->tree->nodes.items[place.node].parent == 0;
    struct frame *frame = inlinee && !inlinee->is_async_thunk && !is_root_again
                              ? inlinees_frame_of(&site->model->inlinees, inlinee)
                              : NULL;
    return frame ? with_line(site, inlinee->method_desc, inlinee->is_collectible, place.il_offset, frame) : NULL;
}

static struct frame_list *list_frames(const struct inlined_site *site, struct inline_place place)
{
    const struct inline_node *nodes = site->tree->nodes.items;
    struct frame_list *list =
        arena_alloc(&site->cache->storage, sizeof(*list) + (nodes[place.node].depth + 1) * sizeof(struct frame *));
    if (!list)
        return NULL;
    for (; place.node > 0; place = inline_tree_call_of(site->tree, place.node)) {
        list->frames[list->count] = inlined_frame(site, place);
        list->count += list->frames[list->count] != NULL;
    }
    struct jit_method *method = site->method;
    list->frames[list->count++] =
        place.il_offset == INLINE_SOMEWHERE
            ? site->own_frame
            : with_line(site, method->body.method_desc, method->lease != NULL, place.il_offset, &method->frame);
    return list;
}

static const struct frame_list *find_frames(struct inlining *inlining, const struct frame *callee)
{
    struct inlined_site *site = (struct inlined_site *)inlining;
    struct hash_map *known = &site->cache->inlined_frames;
    if (site->is_interrupted)
        callee = NULL; /* a signal's handler was called by no one */
    const uint64_t key = hash_bytes(&(const void *[]){site, callee}, 2 * sizeof(void *), 0);
    struct frame_list *list = hash_map_pointer(known, key);
    if (list)
        return list;
    struct rooted_tree rooted = {&site->model->inlinees, site->method, site->tree};
    const struct inline_source source = {site->tree, inlinees_outline_of, &rooted};
    list = list_frames(site, site->is_interrupted ? inline_origin_of_work(&source, site->statement, site->is_division)
                                                  : find_call(&source, site->statement, callee));
    return list && hash_map_set_pointer(known, key, list) == 0 ? list : NULL;
}

static const struct il_outline *only_outline(void *outline, uint32_t node)
{
    (void)node;
    return outline;
}

/* For a method with no tree: the line of a statement that the JIT has merged into the one at `offset`, if the code is
 * that one's. */
static struct frame *find_merged_line(struct process_model *model, struct jit_method *method, uint32_t offset,
                                      bool is_division)
{
    AUTO(inline_tree_done) struct inline_tree tree = {0};
    struct method_desc identity;
    if (jit_debug_info_read_statements(&model->runtime, method->body.debug_info, &tree) < 0 ||
        method_desc_read(&model->runtime, method->body.method_desc, &identity) < 0)
        return NULL;
    AUTO(loaded_assembly_done) struct loaded_assembly passing = {0};
    const struct loaded_assembly *loaded =
        loaded_assemblies_find(&model->assemblies, identity.module, method->lease != NULL, &passing);
    const struct inline_stretch *stretch = inline_tree_find_stretch(&tree, offset);
    AUTO(il_outline_done) struct il_outline outline = {0};
    if (!stretch || !loaded || !loaded->assembly ||
        il_outline_read(&loaded->assembly->metadata, identity.method_row, &outline) < 0)
        return NULL;
    const struct inline_span span = inline_tree_find_span(&tree, stretch->statement);
    il_outline_follow_calls(&loaded->assembly->metadata, &outline,
                            span.earlier == DEBUG_INFO_UNMAPPED ? 0 : span.earlier, span.end);
    const struct inline_place place =
        inline_origin_of_work(&(struct inline_source){&tree, only_outline, &outline}, stretch->statement, is_division);
    if (place.il_offset >= span.start)
        return NULL;
    return source_lines_of_il(model, method->body.method_desc, method->lease != NULL, place.il_offset, &method->frame);
}

void site_inlined_set_source(const struct site_query *query, struct jit_method *method, uint64_t start, uint64_t end,
                             struct unwind_site *site)
{
    struct process_model *model = query->model;
    const struct inline_tree *tree = inlinees_tree_of(&model->inlinees, method);
    site->line_frame = source_lines_of_jit_method(model, method, query->address);
    if (!tree && !model->module_cache->pdbs)
        return;

    uint32_t offset = (uint32_t)(query->address - method->body.start);
    struct frame *line_before = query->is_timed ? source_lines_of_jit_method(model, method, query->address - 1) : NULL;
    const bool is_at_border = tree
                                  ? inline_tree_find_stretch(tree, offset - 1) != inline_tree_find_stretch(tree, offset)
                                  : line_before && line_before != site->line_frame;
    if (is_at_border && skid_blames_predecessor(query, start, end)) {
        offset--;
        site->line_frame = line_before;
    }
    const bool is_division = skid_blames_division(query, start, end);
    if (!tree) {
        struct frame *line = site->line_frame ? find_merged_line(model, method, offset, is_division) : NULL;
        site->line_frame = line ? line : site->line_frame;
        return;
    }
    const struct inline_stretch *stretch = inline_tree_find_stretch(tree, offset);
    struct site_cache *cache = process_model_sites(model, query->is_timed);
    struct inlined_site *inlined = stretch ? arena_alloc(&cache->storage, sizeof(*inlined)) : NULL;
    if (!inlined)
        return;
    *inlined = (struct inlined_site){.inlining = {find_frames},
                                     .model = model,
                                     .cache = cache,
                                     .method = method,
                                     .tree = tree,
                                     .statement = stretch->statement,
                                     .is_interrupted = query->is_interrupted,
                                     .is_division = is_division,
                                     .own_frame = site->line_frame ? site->line_frame : &method->frame};
    site->inlining = &inlined->inlining;
}
