#include "symbolizer/assembly/assembly.h"

#include <errno.h>

#include "symbolizer/assembly/signature.h"
#include "symbolizer/names/display_name.h"

#define MAX_SIGNATURE_BYTES 4096

int assembly_new(struct blob *bytes, uint64_t origin, bool is_mapped, const char *file_name,
                 struct assembly **ret_assembly)
{
    AUTO_FREE struct assembly *assembly = calloc(1, sizeof(*assembly));
    if (!assembly)
        return -ENOMEM;
    const int result = pe_image_init(&assembly->pe, bytes, origin, is_mapped);
    if (result < 0)
        return result;
    /* Its code can be unwound even so. */
    if (metadata_init(&assembly->metadata, &assembly->pe) < 0)
        assembly->metadata = (struct metadata){.image = &assembly->pe};
    r2r_image_init(&assembly->code, &assembly->pe);
    assembly->name = metadata_string(&assembly->metadata, TABLE_ASSEMBLY, 1, ASSEMBLY_NAME);
    assembly->file_name = file_name;
    *ret_assembly = TAKE(assembly);
    return 0;
}

void assembly_free(struct assembly *assembly)
{
    if (!assembly)
        return;
    r2r_image_done(&assembly->code);
    frame_set_done(&assembly->frames);
    free(assembly);
}

size_t assembly_bytes(const struct assembly *assembly)
{
    return sizeof(*assembly) + frame_set_bytes(&assembly->frames);
}

static bool add_owner_type(const struct metadata *metadata, const struct r2r_instance *method, struct text *out)
{
    struct cursor owner = method->owner_type;
    if (owner.failed) {
        const uint32_t row = metadata_search(metadata, TABLE_TYPE_DEF, TYPE_DEF_FIRST_METHOD, method->row);
        return method->table == TABLE_METHOD_DEF && signature_add_type_name(metadata, TABLE_TYPE_DEF, row, out);
    }
    signature_read_type(metadata, &owner, out);
    return !owner.failed && text_string(out)[0] != '?';
}

static bool name_instance(const struct assembly *assembly, const struct r2r_instance *method, struct frame_name *name)
{
    const struct metadata *metadata = &assembly->metadata;
    const bool is_definition = method->table == TABLE_METHOD_DEF;
    const char *method_name =
        metadata_string(metadata, method->table, method->row, is_definition ? METHOD_DEF_NAME : MEMBER_REF_NAME);
    AUTO_TEXT struct text type = {0};
    if (method->is_foreign || !method_name || !add_owner_type(metadata, method, &type))
        return false;

    display_name_set_method(name, assembly->name ? assembly->name : "", text_string(&type), method_name);
    struct cursor arguments = method->method_arguments;
    if (!arguments.failed) {
        text_add(&name->raw, "[");
        signature_read_type_list(metadata, &arguments, &name->raw);
        text_add(&name->raw, "]");
    }
    const unsigned signature_column = is_definition ? METHOD_DEF_SIGNATURE : MEMBER_REF_SIGNATURE;
    const struct cursor signature = metadata_blob(metadata, method->table, method->row, signature_column);
    signature_add_parameters(metadata, signature.left <= MAX_SIGNATURE_BYTES ? signature : cursor_failed(), &name->raw);
    return true;
}

bool assembly_name_method(const struct assembly *assembly, uint32_t row, struct frame_name *name)
{
    const struct r2r_instance method = {
        .table = TABLE_METHOD_DEF, .row = row, .owner_type = cursor_failed(), .method_arguments = cursor_failed()};
    return name_instance(assembly, &method, name);
}

static bool name_function(const struct assembly *assembly, uint32_t index, struct frame_name *name)
{
    if (!assembly->code.owners)
        return false;
    const struct r2r_owner owner = assembly->code.owners[index];
    if (owner.role == R2R_METHOD)
        return assembly_name_method(assembly, owner.value, name);
    struct r2r_instance instance;
    return owner.role == R2R_INSTANCE && r2r_image_read_instance(&assembly->code, owner.value, &instance) &&
           name_instance(assembly, &instance, name);
}

static void describe(const struct frame *frame, struct frame_name *name)
{
    const struct assembly *assembly = frame->owner;
    const uint32_t index = (uint32_t)frame->key;
    if (name_function(assembly, index, name)) {
        text_add(&name->raw, "[PreJIT]");
        return;
    }
    frame_name_set_placeholder(name, FRAME_MANAGED, assembly->file_name);
    text_printf(&name->raw, "%s+0x%x", assembly->file_name, r2r_image_function(&assembly->code, index).begin);
    text_add(&name->module, assembly->name ? assembly->name : assembly->file_name);
}

bool assembly_find_function(struct assembly *assembly, uint64_t base, uint64_t address,
                            struct managed_function *ret_function, struct frame **ret_frame)
{
    uint32_t index;
    if (address - base > UINT32_MAX || !r2r_image_find_function(&assembly->code, (uint32_t)(address - base), &index))
        return false;
    const struct runtime_function entry = r2r_image_function(&assembly->code, index);
    struct managed_function function = {
        .start = base + entry.begin,
        .end = base + entry.end,
        .executed = (uint32_t)(address - base) - entry.begin,
        .unwind_info = pe_image_read(&assembly->pe, entry.unwind_info, UNWIND_INFO_MAX_BYTES),
    };
    const uint32_t body = r2r_image_find_body(&assembly->code, index, &function.is_funclet);

    /* A cold part runs in the frame that its hot part has built, and jumps back there. */
    struct runtime_function hot;
    if (unwind_info_is_chained(function.unwind_info, &hot)) {
        function.start = base + hot.begin;
        function.executed = UINT32_MAX;
        function.unwind_info = pe_image_read(&assembly->pe, hot.unwind_info, UNWIND_INFO_MAX_BYTES);
    }
    *ret_function = function;
    *ret_frame = frame_set_get(&assembly->frames, describe, assembly, body);
    return *ret_frame != NULL;
}
