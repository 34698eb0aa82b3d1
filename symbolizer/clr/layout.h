/* Where each version of the runtime keeps the fields that dnprof reads. docs/runtime.md explains the structures. */
#pragma once

#include "symbolizer/assembly/debug_info.h"

/* The word before the start of a block of stubs is its kind, where a method has a pointer to its header. */
#define CLR_LAST_STUB_KIND 15

/* Byte offsets, unless a comment says otherwise. */
struct clr_layout {
    const char *contracts; /* the versions of those that dnprof relies on; NULL before .NET 10, which lacks some */
    uint16_t major;
    bool has_section_list; /* a list of range sections, not a five-level map */
    bool has_relative_dac_table;
    bool has_module_override; /* a type's module is the one that owns its memory, unless a further slot has another */
    bool has_short_pointer_types; /* what such a type points to is in its second word, and not in its third */
    bool has_readable_heap;       /* the offsets for its fields and threads are known */
    bool has_runtime_async;
    bool has_direct_thread_links; /* each points to the next Thread, and not to that one's link */
    bool has_managed_owners;      /* a lock knows its owner by the runtime's id, and not by the kernel's */
    bool has_buffered_perf_map;
    enum debug_info_form debug_info_form;
    const char *const *stub_names; /* by kind */
    uint16_t call_counting_kind;   /* stubs that are freed though no assembly is collectible; or 0 */

    uint16_t section_next, section_flags, section_heap, section_range_list;
    uint16_t range_list_kind;
    uint16_t heap_used_end, heap_map_base, heap_nibble_map;
    uint16_t header_debug_info, header_method_desc, header_function_count, header_functions;
    uint16_t patchpoint_local_count, patchpoint_size; /* the size without the locals */
    uint16_t method_token_remainder, method_chunk_index, method_flags, method_dynamic_name;
    uint16_t method_size, instantiated_method_size;
    uint16_t method_slot_sizes[3]; /* of the optional parts that come between a method and its async data */
    uint16_t async_flags, resume_address;
    uint16_t chunk_type, chunk_token_range, chunk_size; /* the size of a chunk's header */
    uint16_t token_remainder_bits;                      /* a number of bits */
    uint16_t type_module, type_flags2, type_parent, type_class, type_instantiation, type_auxiliary;
    uint16_t type_row_shift, type_collectible_bit; /* numbers of bits */
    uint16_t class_type, class_fields, class_chunks;
    uint16_t thread_handle, thread_statics;
    uint16_t thread_statics_info_size;
    uint16_t module_types;      /* its map from rows of TypeDef to MethodTables */
    uint16_t module_statics;    /* before .NET 9: the block that has the static fields of all its types */
    uint16_t monitor_wait_kind; /* in what a thread notes of its wait for a native monitor; 0 if that is a Lock */
    uint16_t thread_id, thread_kernel_id, thread_next, store_first_thread;
    uint16_t store_in_dac_table; /* an index, where no descriptor has the ThreadStore */
    uint16_t module_simple_name, module_pe_assembly;
    uint16_t pe_assembly_image, pe_assembly_importer;
    uint16_t image_loaded_layout;
    uint16_t loaded_base, loaded_size, loaded_flags;
    uint16_t emitted_tables, emitted_table_stride, emitted_strings, pool_first_segment;
};

/* Each gives NULL if there is none. */
const struct clr_layout *clr_layout_find(unsigned major);
const struct clr_layout *clr_layout_find_by_contracts(const char *contracts);
/* The best guess for a version from the future. */
const struct clr_layout *clr_layout_newest(void);
/* The name of one of the runtime's StubCodeBlockKind values, or NULL. */
const char *clr_layout_stub_name(const struct clr_layout *layout, unsigned kind);
