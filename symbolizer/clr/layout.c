#include "symbolizer/clr/layout.h"

#include "symbolizer/names/display_name.h"

static const char *const stubs_up_to_10[CLR_LAST_STUB_KIND + 1] = {
    [1] = STUB_JUMP,     [2] = STUB_PRECODE,  [3] = "DynamicHelper", [4] = STUB_PRECODE,      [5] = STUB_PRECODE,
    [6] = STUB_DISPATCH, [7] = STUB_DISPATCH, [8] = STUB_DISPATCH,   [9] = STUB_VIRTUAL_CALL,
};
static const char *const stubs_since_11[CLR_LAST_STUB_KIND + 1] = {
    [1] = STUB_JUMP,          [2] = STUB_PRECODE,     [3] = STUB_PRECODE,       [4] = STUB_PRECODE,
    [5] = STUB_DISPATCH,      [6] = STUB_DISPATCH,    [7] = STUB_DISPATCH,      [8] = STUB_VIRTUAL_CALL,
    [9] = STUB_CALL_COUNTING, [10] = "Instantiating", [11] = "DelegateShuffle",
};

#define EVERY_VERSION                                                                                                  \
    .heap_used_end = 24, .heap_map_base = 32, .heap_nibble_map = 40, .header_method_desc = 24,                         \
    .header_function_count = 32, .header_functions = 36, .method_chunk_index = 2, .method_flags = 6,                   \
    .chunk_token_range = 18, .chunk_size = 24, .type_module = 24, .type_flags2 = 8, .pe_assembly_image = 8,            \
    .pool_first_segment = 8
#define UP_TO_10 .stub_names = stubs_up_to_10, .loaded_base = 8, .loaded_size = 16, .loaded_flags = 20
#define SECTION_LIST .has_section_list = true, .section_next = 24, .section_flags = 40, .section_heap = 48
#define SECTION_MAP .section_flags = 16, .section_heap = 40, .section_range_list = 48, .range_list_kind = 288
#define EMITTER_SINCE_7                                                                                                \
    .pe_assembly_importer = 24, .emitted_tables = 1368, .emitted_table_stride = 80, .emitted_strings = 5328
#define TYPES .type_parent = 16, .type_class = 40, .type_instantiation = 48, .class_type = 16, .class_fields = 24
#define READABLE_HEAP .has_readable_heap = true, TYPES
#define PATCHPOINTS_7_TO_9 .patchpoint_local_count = 8, .patchpoint_size = 32

static const struct clr_layout layouts[] = {
    {.major = 6,
     TYPES,
     .type_collectible_bit = 28,
     .monitor_wait_kind = 16,
     .has_module_override = true,
     EVERY_VERSION,
     UP_TO_10,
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
     .emitted_tables = 1392,
     .emitted_table_stride = 88,
     .emitted_strings = 5712},
    {.major = 7,
     .has_short_pointer_types = true,
     TYPES,
     .type_collectible_bit = 28,
     .monitor_wait_kind = 16,
     .has_module_override = true,
     EVERY_VERSION,
     UP_TO_10,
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
     .has_short_pointer_types = true,
     .monitor_wait_kind = 16,
     .module_types = 752,
     .thread_kernel_id = 424,
     .thread_next = 232,
     .store_first_thread = 160,
     .store_in_dac_table = 16,
     .module_statics = 1224,
     READABLE_HEAP,
     .type_collectible_bit = 28,
     .thread_handle = 432,
     .has_module_override = true,
     EVERY_VERSION,
     UP_TO_10,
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
     .type_auxiliary = 32,
     .monitor_wait_kind = 16,
     READABLE_HEAP,
     .type_collectible_bit = 21,
     EVERY_VERSION,
     UP_TO_10,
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
     .monitor_wait_kind = 16,
     READABLE_HEAP,
     .type_collectible_bit = 21,
     .contracts = "2 1 1 -",
     EVERY_VERSION,
     UP_TO_10,
     SECTION_MAP,
     EMITTER_SINCE_7,
     .patchpoint_local_count = 16,
     .patchpoint_size = 40,
     .method_dynamic_name = 32,
     .token_remainder_bits = 12,
     .type_row_shift = 8,
     .debug_info_form = DEBUG_INFO_OF_10,
     .module_simple_name = 192,
     .module_pe_assembly = 216,
     .image_loaded_layout = 128},
    /* Its descriptor has all the offsets that are not here. */
    {.major = 11,
     READABLE_HEAP,
     .type_collectible_bit = 21,
     .contracts = "c1 c1 c1 c1",
     .has_runtime_async = true,
     .has_managed_owners = true,
     .has_direct_thread_links = true,
     .has_buffered_perf_map = true,
     .debug_info_form = DEBUG_INFO_OF_11,
     .stub_names = stubs_since_11,
     .call_counting_kind = 9,
     EVERY_VERSION,
     SECTION_MAP,
     .token_remainder_bits = 12,
     .type_row_shift = 8},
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

const struct clr_layout *clr_layout_find_by_contracts(const char *contracts)
{
    for (size_t i = COUNT_OF(layouts); i-- > 0;)
        if (layouts[i].contracts && strcmp(layouts[i].contracts, contracts) == 0)
            return &layouts[i];
    return NULL;
}

const char *clr_layout_stub_name(const struct clr_layout *layout, unsigned kind)
{
    return kind <= CLR_LAST_STUB_KIND ? layout->stub_names[kind] : NULL;
}
