#include "symbolizer/source_lines.h"

#include "symbolizer/clr/emitted_module.h"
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

static struct frame *line_frame(struct process_model *model, const char *file, uint32_t line,
                                const struct frame *method)
{
    if (!line)
        return NULL;
    const size_t length = strlen(file);
    const uint64_t key = hash_bytes(file, length, hash_mix((uintptr_t)method) + line);
    struct frame *frame = hash_map_pointer(&model->line_frames.by_key, key);
    struct source_line *place = frame ? NULL : arena_alloc(&model->line_frames.storage, sizeof(*place) + length + 1);
    if (!place)
        return frame;
    *place = (struct source_line){method, line};
    memcpy(place->file, file, length + 1);
    return frame_set_get(&model->line_frames, describe, place, key);
}

static struct frame *find_in_pdb(struct process_model *model, const struct portable_pdb *pdb, uint32_t row,
                                 uint32_t il_offset, const struct frame *method)
{
    AUTO_TEXT struct text file = {0};
    const uint32_t line = portable_pdb_find_line(pdb, row, il_offset, &file);
    return line_frame(model, text_string(&file), line, method);
}

/* `address` is in the image that has the assembly's code. What a single file has unpacked is in no file, and its PDB
 * lies beside the program. */
static const struct portable_pdb *find_pdb(struct process_model *model, const struct loaded_assembly *image,
                                           const struct assembly *assembly, uint64_t address)
{
    const bool is_unpacked = image->memory && model->runtime.file.bundle_offset;
    return pdb_finder_get(model->module_cache->pdbs, model->target, assembly,
                          is_unpacked ? model->runtime.load_bias : address);
}

/* The PDB of a method, and its row there. */
static const struct portable_pdb *find_pdb_of(struct process_model *model, uint64_t method_desc, bool is_collectible,
                                              uint32_t *ret_row)
{
    struct method_desc identity;
    if (!model->module_cache->pdbs || !clr_runtime_is_trusted(&model->runtime) ||
        method_desc_read(&model->runtime, method_desc, &identity) < 0 || identity.dynamic_name)
        return NULL;
    AUTO(loaded_assembly_done) struct loaded_assembly passing = {0};
    const struct loaded_assembly *loaded =
        loaded_assemblies_find(&model->assemblies, identity.module, is_collectible, &passing);
    *ret_row = identity.method_row;
    const struct portable_pdb *pdb =
        loaded && loaded->assembly ? find_pdb(model, loaded, loaded->assembly, loaded->base) : NULL;
    return pdb && !emitted_module_has_edited(&model->runtime, &identity, &loaded->assembly->metadata) ? pdb : NULL;
}

struct frame *source_lines_of_jit_method(struct process_model *model, struct jit_method *method, uint64_t address)
{
    uint32_t row;
    uint32_t il_offset;
    const struct portable_pdb *pdb = find_pdb_of(model, method->body.method_desc, method->lease != NULL, &row);
    if (!pdb || !jit_debug_info_find(&model->runtime, method->body.debug_info, (uint32_t)(address - method->body.start),
                                     &il_offset))
        return NULL;
    return find_in_pdb(model, pdb, row, il_offset, &method->frame);
}

struct frame *source_lines_of_il(struct process_model *model, uint64_t method_desc, bool is_collectible,
                                 uint32_t il_offset, const struct frame *frame)
{
    uint32_t row;
    const struct portable_pdb *pdb =
        il_offset < DEBUG_INFO_EPILOGUE ? find_pdb_of(model, method_desc, is_collectible, &row) : NULL;
    return pdb ? find_in_pdb(model, pdb, row, il_offset, frame) : NULL;
}

struct frame *source_lines_of_precompiled(struct process_model *model, const struct loaded_assembly *image,
                                          uint64_t address, struct frame *frame)
{
    struct precompiled_method method;
    if (!model->module_cache->pdbs || !assembly_identify(image->assembly, (uint32_t)frame->key, &method))
        return NULL;
    const struct portable_pdb *pdb = find_pdb(model, image, method.assembly, address);
    uint32_t il_offset;
    if (!pdb || !r2r_image_find_il(&image->assembly->code, (uint32_t)(address - image->base), &il_offset))
        return NULL;
    return find_in_pdb(model, pdb, method.row, il_offset, frame);
}

static void read_aot_lines(struct process_model *model, const struct module *module)
{
    struct pdb_finder *finder = model->module_cache->pdbs;
    ARRAY_FOREACH(folder, &finder->folders)
        native_image_find_debug_file_in(module->native, model->target, *folder);
    if (!native_image_read_lines(module->native, module->aot_file.code.start, module->aot_file.code.size))
        pdb_finder_note(finder,
                        "the .dbg file of %s was not found, or is of another build: put it beside the program, or "
                        "name its folder with --pdb-dir",
                        module->name);
}

struct frame *source_lines_of_aot(struct process_model *model, const struct module *module,
                                  const struct aot_function *function, uint64_t address)
{
    if (!model->module_cache->pdbs || !function->frame || !function->start)
        return NULL;
    if (!module->native->has_tried_lines)
        read_aot_lines(model, module);
    const char *file = NULL;
    const uint32_t line = line_table_find(&module->native->lines, function->start, address, &file);
    return line_frame(model, file, line, function->frame);
}
