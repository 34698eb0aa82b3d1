/* PE, metadata, signatures, ReadyToRun tables, composite or not, their unwind and debug data, and an embedded PDB. */
#include "tests/fuzz/fuzz.h"

#include "symbolizer/assembly/assembly.h"
#include "symbolizer/assembly/closure_owner.h"
#include "symbolizer/assembly/il_outline.h"
#include "symbolizer/assembly/portable_pdb.h"
#include "symbolizer/assembly/product_version.h"

#define MAX_TRIED 64U

static void try_function(struct assembly *assembly, uint32_t rva)
{
    struct managed_function function;
    struct unwind_rule rule;
    struct frame *frame;
    struct precompiled_method method;
    uint32_t il_offset;
    if (!assembly_find_function(assembly, 0, rva, &function, &frame))
        return;
    (void)unwind_info_rule(function.unwind_info, function.executed, &rule);
    (void)r2r_image_find_il(&assembly->code, rva, &il_offset);
    /* The manifest of a composite image is metadata too, so the image can stand in for its components. */
    const uint32_t component = r2r_image_find_component(&assembly->code, (uint32_t)frame->key);
    if (assembly_component_name(assembly, component) && assembly_adopt_component(assembly, component, assembly) < 0)
        (void)hash_map_set_pointer(&assembly->components, component, assembly);
    (void)assembly_identify(assembly, (uint32_t)frame->key, &method);
    fuzz_describe(frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct blob *bytes = NULL;
    struct assembly *assembly = NULL;
    if (blob_from_bytes(data, size, &bytes) == 0 && assembly_new(bytes, 0, false, "a.dll", &assembly) == 0) {
        for (uint32_t i = 0; i < MAX_TRIED; i++) {
            AUTO(frame_name_done) struct frame_name name = {0};
            (void)assembly_name_method(assembly, i, &name);
            AUTO(il_outline_done) struct il_outline outline = {0};
            (void)il_outline_read(&assembly->metadata, i, &outline);
            il_outline_follow_calls(&assembly->metadata, &outline, 0, UINT32_MAX);
            (void)closure_owner_add_type(&assembly->metadata, i, NULL, &name.raw);
            try_function(assembly,
                         r2r_image_function(&assembly->code, i * (assembly->code.function_count / MAX_TRIED + 1)).end -
                             1);
        }
        assembly_keep_names(assembly);
        blob_drop_pages(bytes);
        HASH_MAP_FOREACH(slot, &assembly->frames.by_key)
            fuzz_describe(slot->pointer);
        AUTO_TEXT struct text version = {0};
        product_version_add(&assembly->metadata, &version);
        (void)assembly_count_nameless(assembly);
        struct pdb_reference reference;
        struct blob *unpacked;
        if (pdb_reference_read(&assembly->pe, &reference) &&
            pdb_reference_unpack(&assembly->pe, &reference, &unpacked) == 0)
            blob_free(unpacked);
    }
    assembly_free(assembly);
    blob_free(bytes);
    return 0;
}
