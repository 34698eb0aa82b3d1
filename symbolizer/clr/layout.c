#include "symbolizer/clr/layout.h"

#include <errno.h>
#include <jansson.h>
#include <stddef.h>

#include "base/macros.h"

#define EVERY_VERSION                                                                                                  \
    .heap_used_end = 24, .heap_map_base = 32, .heap_nibble_map = 40, .header_method_desc = 24,                         \
    .header_function_count = 32, .header_functions = 36, .method_chunk_index = 2, .method_flags = 6,                   \
    .chunk_token_range = 18, .chunk_size = 24, .type_module = 24, .type_flags2 = 8, .pe_assembly_image = 8
#define SECTION_LIST                                                                                                   \
    .has_section_list = true, .section_next = 24, .section_flags = 40, .section_module = 48, .section_heap = 48
#define SECTION_MAP                                                                                                    \
    .section_flags = 16, .section_module = 32, .section_heap = 40, .section_range_list = 48, .range_list_kind = 288
#define EMITTER_SINCE_7                                                                                                \
    .pe_assembly_importer = 24, .emitted_tables = 1376, .emitted_table_stride = 80, .emitted_strings = 5336
#define PATCHPOINTS_7_TO_9 .patchpoint_local_count = 8, .patchpoint_size = 32

static const struct clr_layout layouts[] = {
    {.major = 6,
     .has_module_override = true,
     EVERY_VERSION,
     SECTION_LIST,
     .has_relative_dac_table = true,
     .patchpoint_size = 20,
     .method_dynamic_name = 24,
     .token_remainder_bits = 14,
     .type_row_shift = 16,
     .module_simple_name = 8,
     .module_pe_assembly = 16,
     .image_loaded_layout = 112,
     .pe_assembly_importer = 32,
     .emitted_tables = 1400,
     .emitted_table_stride = 88,
     .emitted_strings = 5720},
    {.major = 7,
     .has_module_override = true,
     EVERY_VERSION,
     SECTION_LIST,
     EMITTER_SINCE_7,
     PATCHPOINTS_7_TO_9,
     .method_dynamic_name = 24,
     .token_remainder_bits = 13,
     .type_row_shift = 16,
     .module_simple_name = 256,
     .module_pe_assembly = 264,
     .image_loaded_layout = 112},
    {.major = 8,
     .has_module_override = true,
     EVERY_VERSION,
     SECTION_MAP,
     EMITTER_SINCE_7,
     PATCHPOINTS_7_TO_9,
     .method_dynamic_name = 24,
     .token_remainder_bits = 12,
     .type_row_shift = 16,
     .module_simple_name = 264,
     .module_pe_assembly = 272,
     .image_loaded_layout = 120},
    {.major = 9,
     EVERY_VERSION,
     SECTION_MAP,
     EMITTER_SINCE_7,
     PATCHPOINTS_7_TO_9,
     .method_dynamic_name = 32,
     .token_remainder_bits = 12,
     .type_row_shift = 8,
     .module_simple_name = 264,
     .module_pe_assembly = 280,
     .image_loaded_layout = 120},
    {.major = 10,
     EVERY_VERSION,
     SECTION_MAP,
     EMITTER_SINCE_7,
     .patchpoint_local_count = 16,
     .patchpoint_size = 40,
     .method_dynamic_name = 32,
     .token_remainder_bits = 12,
     .type_row_shift = 8,
     .has_packed_bounds = true,
     .module_simple_name = 192,
     .module_pe_assembly = 216,
     .image_loaded_layout = 128},
};

static const struct described_field {
    const char *type, *field;
    size_t member;
} described_fields[] = {
    {"RangeSection", "Flags", offsetof(struct clr_layout, section_flags)},
    {"RangeSection", "R2RModule", offsetof(struct clr_layout, section_module)},
    {"RangeSection", "HeapList", offsetof(struct clr_layout, section_heap)},
    {"CodeHeapListNode", "EndAddress", offsetof(struct clr_layout, heap_used_end)},
    {"CodeHeapListNode", "MapBase", offsetof(struct clr_layout, heap_map_base)},
    {"CodeHeapListNode", "HeaderMap", offsetof(struct clr_layout, heap_nibble_map)},
    {"RealCodeHeader", "MethodDesc", offsetof(struct clr_layout, header_method_desc)},
    {"RealCodeHeader", "NumUnwindInfos", offsetof(struct clr_layout, header_function_count)},
    {"RealCodeHeader", "UnwindInfos", offsetof(struct clr_layout, header_functions)},
    {"MethodDesc", "ChunkIndex", offsetof(struct clr_layout, method_chunk_index)},
    {"MethodDesc", "Flags", offsetof(struct clr_layout, method_flags)},
    {"DynamicMethodDesc", "MethodName", offsetof(struct clr_layout, method_dynamic_name)},
    {"MethodDescChunk", "FlagsAndTokenRange", offsetof(struct clr_layout, chunk_token_range)},
    {"MethodDescChunk", "!", offsetof(struct clr_layout, chunk_size)},
    {"MethodTable", "Module", offsetof(struct clr_layout, type_module)},
    {"MethodTable", "MTFlags2", offsetof(struct clr_layout, type_flags2)},
    {"Module", "PEAssembly", offsetof(struct clr_layout, module_pe_assembly)},
    {"PEAssembly", "PEImage", offsetof(struct clr_layout, pe_assembly_image)},
    {"PEImage", "LoadedImageLayout", offsetof(struct clr_layout, image_loaded_layout)},
};

const struct clr_layout *clr_layout_find(unsigned major)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].major == major)
            return &layouts[i];
    return NULL;
}

const struct clr_layout *clr_layout_newest(void)
{
    return &layouts[COUNT_OF(layouts) - 1];
}

/* A number stands alone, or first in an array beside its type. -1 if there is none that fits 16 bits. */
static int small_number(const json_t *value)
{
    while (json_is_array(value))
        value = json_array_get(value, 0);
    const json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    return number >= 0 && number <= UINT16_MAX ? (int)number : -1;
}

int clr_layout_apply_descriptor(struct clr_layout *layout, struct cursor json, int *ret_code_map_slot)
{
    json_auto_t *root = json_loadb((const char *)json.at, json.left, JSON_DISABLE_EOF_CHECK, NULL);
    if (!root)
        return -EBADMSG;
    const json_t *types = json_object_get(root, "types");
    for (const struct described_field *at = described_fields; at < described_fields + COUNT_OF(described_fields);
         at++) {
        const int offset = small_number(json_object_get(json_object_get(types, at->type), at->field));
        if (offset >= 0)
            *(uint16_t *)((char *)layout + at->member) = (uint16_t)offset;
    }
    *ret_code_map_slot =
        small_number(json_object_get(json_object_get(root, "globals"), "ExecutionManagerCodeRangeMapAddress"));
    return 0;
}
