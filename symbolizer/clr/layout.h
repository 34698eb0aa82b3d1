/* Where each version of the runtime keeps the fields that dnprof reads. docs/runtime.md explains the structures. */
#pragma once

#include "base/cursor.h"

/* Byte offsets, unless a comment says otherwise. */
struct clr_layout {
    uint16_t major;
    bool has_section_list; /* a list of range sections, not a five-level map */
    bool has_relative_dac_table;
    bool has_packed_bounds;
    bool has_module_override; /* a type's module is the one that owns its memory, unless a further slot has another */
    uint16_t section_next, section_flags, section_module, section_heap, section_range_list;
    uint16_t range_list_kind;
    uint16_t heap_used_end, heap_map_base, heap_nibble_map;
    uint16_t header_method_desc, header_function_count, header_functions;
    uint16_t patchpoint_local_count, patchpoint_size; /* the size without the locals */
    uint16_t method_chunk_index, method_flags, method_dynamic_name;
    uint16_t chunk_token_range, chunk_size; /* the size of a chunk's header */
    uint16_t token_remainder_bits;          /* a number of bits */
    uint16_t type_module, type_flags2;
    uint16_t type_row_shift; /* a number of bits */
    uint16_t module_simple_name, module_pe_assembly;
    uint16_t pe_assembly_image, pe_assembly_importer;
    uint16_t image_loaded_layout;
    uint16_t emitted_tables, emitted_table_stride, emitted_strings;
};

/* The layout of a major version, or NULL. */
const struct clr_layout *clr_layout_find(unsigned major);
/* The best guess for a version from the future. */
const struct clr_layout *clr_layout_newest(void);
/* Overrides each field that the JSON text of a contract descriptor lists. `ret_code_map_slot` is the index of the code
 * range map among the descriptor's pointers, or -1. */
int clr_layout_apply_descriptor(struct clr_layout *layout, struct cursor json, int *ret_code_map_slot);
