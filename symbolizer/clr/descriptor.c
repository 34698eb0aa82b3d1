#include "symbolizer/clr/descriptor.h"

#include <errno.h>
#include <jansson.h>
#include <stddef.h>

#include "base/text.h"

#define SIZE "!"
#define FIELD(type, field, member)                                                                                     \
    {                                                                                                                  \
        type, field, offsetof(struct clr_layout, member)                                                               \
    }

static const struct described_field {
    const char *type, *field;
    size_t member;
} described_fields[] = {
    FIELD("RangeSection", "Flags", section_flags),
    FIELD("RangeSection", "HeapList", section_heap),
    FIELD("RangeSection", "RangeList", section_range_list),
    FIELD("CodeRangeMapRangeList", "RangeListType", range_list_kind),
    FIELD("CodeHeapListNode", "EndAddress", heap_used_end),
    FIELD("CodeHeapListNode", "MapBase", heap_map_base),
    FIELD("CodeHeapListNode", "HeaderMap", heap_nibble_map),
    FIELD("RealCodeHeader", "DebugInfo", header_debug_info),
    FIELD("RealCodeHeader", "MethodDesc", header_method_desc),
    FIELD("RealCodeHeader", "NumUnwindInfos", header_function_count),
    FIELD("RealCodeHeader", "UnwindInfos", header_functions),
    FIELD("MethodDesc", "Flags3AndTokenRemainder", method_token_remainder),
    FIELD("MethodDesc", "ChunkIndex", method_chunk_index),
    FIELD("MethodDesc", "Flags", method_flags),
    FIELD("MethodDesc", SIZE, method_size),
    FIELD("InstantiatedMethodDesc", SIZE, instantiated_method_size),
    FIELD("NonVtableSlot", SIZE, method_slot_sizes[0]),
    FIELD("MethodImpl", SIZE, method_slot_sizes[1]),
    FIELD("NativeCodeSlot", SIZE, method_slot_sizes[2]),
    FIELD("AsyncMethodData", "Flags", async_flags),
    FIELD("DynamicMethodDesc", "MethodName", method_dynamic_name),
    FIELD("MethodDescChunk", "MethodTable", chunk_type),
    FIELD("MethodDescChunk", "FlagsAndTokenRange", chunk_token_range),
    FIELD("MethodDescChunk", SIZE, chunk_size),
    FIELD("MethodTable", "Module", type_module),
    FIELD("MethodTable", "MTFlags2", type_flags2),
    FIELD("MethodTable", "ParentMethodTable", type_parent),
    FIELD("MethodTable", "EEClassOrCanonMT", type_class),
    FIELD("MethodTable", "PerInstInfo", type_instantiation),
    FIELD("MethodTable", "AuxiliaryData", type_auxiliary),
    FIELD("EEClass", "MethodTable", class_type),
    FIELD("EEClass", "FieldDescList", class_fields),
    FIELD("EEClass", "MethodDescChunk", class_chunks),
    FIELD("Thread", "Id", thread_id),
    FIELD("Thread", "OSId", thread_kernel_id),
    FIELD("Thread", "LinkNext", thread_next),
    FIELD("ThreadStore", "FirstThreadLink", store_first_thread),
    FIELD("Thread", "GCHandle", thread_handle),
    FIELD("Thread", "ExposedObject", thread_handle),
    FIELD("Thread", "ThreadLocalDataPtr", thread_statics),
    FIELD("ThreadStaticsInfo", SIZE, thread_statics_info_size),
    FIELD("AsyncResumeInfo", "DiagnosticIP", resume_address),
    FIELD("Module", "TypeDefToMethodTableMap", module_types),
    FIELD("Module", "SimpleName", module_simple_name),
    FIELD("Module", "PEAssembly", module_pe_assembly),
    FIELD("PEAssembly", "PEImage", pe_assembly_image),
    FIELD("PEAssembly", "MDImport", pe_assembly_importer),
    FIELD("PEImage", "LoadedImageLayout", image_loaded_layout),
    FIELD("PEImageLayout", "Base", loaded_base),
    FIELD("PEImageLayout", "Size", loaded_size),
    FIELD("PEImageLayout", "Flags", loaded_flags),
    FIELD("CMiniMdRW", "Tables", emitted_tables),
    FIELD("CMiniMdRW", "StringHeap", emitted_strings),
    FIELD("TableRW", SIZE, emitted_table_stride),
    FIELD("StgPool", "SegData", pool_first_segment),
};

/* A number stands alone, or first in an array beside its type. A constant is text. -1 if none fits 16 bits. */
static int small_number(const json_t *value)
{
    while (json_is_array(value))
        value = json_array_get(value, 0);
    json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    if (json_is_string(value) && is_digit(json_string_value(value)[0]))
        number = strtoll(json_string_value(value), NULL, 0);
    return number >= 0 && number <= UINT16_MAX ? (int)number : -1;
}

/* Appends the versions of the contracts that dnprof relies on, as `contracts` in a layout has them. */
static void add_contracts(const json_t *contracts, struct text *out)
{
    static const char *const names[] = {"ExecutionManager", "RuntimeTypeSystem", "Loader", "DebugInfo"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const json_t *version = json_object_get(contracts, names[i]);
        text_add(out, i > 0 ? " " : "");
        if (json_is_integer(version))
            text_printf(out, "%d", small_number(version));
        else
            text_add(out, json_is_string(version) ? json_string_value(version) : "-");
    }
}

int clr_descriptor_apply(struct cursor json, bool may_choose, struct clr_layout *layout,
                         struct clr_descriptor *ret_descriptor)
{
    static const char *const global_names[CLR_GLOBAL_COUNT] = {
        [CLR_GLOBAL_CODE_MAP] = "ExecutionManagerCodeRangeMapAddress",
        [CLR_GLOBAL_THREAD_STORE] = "ThreadStore",
        [CLR_GLOBAL_OBJECT_TYPE] = "ObjectMethodTable",
        [CLR_GLOBAL_CONTINUATION_TYPE] = "ContinuationMethodTable",
        [CLR_GLOBAL_HEAP_LOWEST] = "GCLowestAddress",
        [CLR_GLOBAL_HEAP_HIGHEST] = "GCHighestAddress",
    };
    json_auto_t *root = json_loadb((const char *)json.at, json.left, JSON_DISABLE_EOF_CHECK, NULL);
    if (!root)
        return -EBADMSG;
    AUTO_TEXT struct text contracts = {0};
    add_contracts(json_object_get(root, "contracts"), &contracts);
    const struct clr_layout *alike = clr_layout_find_by_contracts(text_string(&contracts));
    if (alike && may_choose)
        *layout = *alike;

    const json_t *types = json_object_get(root, "types");
    for (const struct described_field *at = described_fields; at < described_fields + COUNT_OF(described_fields);
         at++) {
        const int offset = small_number(json_object_get(json_object_get(types, at->type), at->field));
        if (offset >= 0)
            *(uint16_t *)((char *)layout + at->member) = (uint16_t)offset;
    }
    const json_t *globals = json_object_get(root, "globals");
    const int bits = small_number(json_object_get(globals, "MethodDescTokenRemainderBitCount"));
    if (bits > 0 && bits <= 16)
        layout->token_remainder_bits = (uint16_t)bits;

    ret_descriptor->has_known_contracts = alike != NULL;
    for (enum clr_global global = 0; global < CLR_GLOBAL_COUNT; global++)
        ret_descriptor->slots[global] = small_number(json_object_get(globals, global_names[global]));
    return 0;
}
