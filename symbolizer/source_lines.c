#include "symbolizer/source_lines.h"

#include "symbolizer/clr/jit_debug_info.h"
#include "symbolizer/clr/method_desc.h"

struct source_line {
    const struct frame *method;
    uint32_t line;
    char file[];
};

static void describe(const struct frame *frame, struct frame_name *name)
{
    const struct source_line *place = frame->owner;
    place->method->describe(place->method, name);
    name->line = place->line;
    text_add(&name->file, place->file);
}

static struct frame *line_frame(struct process_model *model, const struct portable_pdb *pdb, uint32_t row,
                                uint32_t il_offset, const struct frame *method)
{
    AUTO_TEXT struct text file = {0};
    const uint32_t line = portable_pdb_find_line(pdb, row, il_offset, &file);
    if (!line)
        return NULL;
    const uint64_t key = hash_bytes(file.bytes, file.length, hash_mix((uintptr_t)method) + line);
    struct frame *frame = hash_map_pointer(&model->line_frames.by_key, key);
    struct source_line *place =
        frame ? NULL : arena_alloc(&model->line_frames.storage, sizeof(*place) + file.length + 1);
    if (!place)
        return frame;
    *place = (struct source_line){method, line};
    memcpy(place->file, file.bytes, file.length);
    return frame_set_get(&model->line_frames, describe, place, key);
}

struct frame *source_lines_of_jit_method(struct process_model *model, struct jit_method *method, uint64_t address)
{
    struct pdb_finder *finder = model->module_cache->pdbs;
    struct method_desc identity;
    if (!finder || !model->runtime.is_known_version ||
        method_desc_read(&model->runtime, method->body.method_desc, &identity) < 0 || identity.dynamic_name)
        return NULL;
    AUTO(loaded_assembly_done) struct loaded_assembly passing = {0};
    const struct loaded_assembly *loaded =
        loaded_assemblies_find(&model->assemblies, identity.module, method->lease != NULL, &passing);
    const struct portable_pdb *pdb =
        loaded && loaded->assembly ? pdb_finder_get(finder, model->target, loaded->assembly, loaded->base) : NULL;
    uint32_t il_offset;
    if (!pdb || !jit_debug_info_find(&model->runtime, method->body.debug_info, (uint32_t)(address - method->body.start),
                                     &il_offset))
        return NULL;
    return line_frame(model, pdb, identity.method_row, il_offset, &method->frame);
}

struct frame *source_lines_of_precompiled(struct process_model *model, struct assembly *assembly, uint64_t base,
                                          uint64_t address, struct frame *frame)
{
    struct pdb_finder *finder = model->module_cache->pdbs;
    const struct portable_pdb *pdb = finder ? pdb_finder_get(finder, model->target, assembly, address) : NULL;
    uint32_t row;
    uint32_t il_offset;
    if (!pdb || !r2r_image_find_il(&assembly->code, (uint32_t)(address - base), &row, &il_offset))
        return NULL;
    return line_frame(model, pdb, row, il_offset, frame);
}
