#include "symbolizer/assembly/assembly.h"

#include <errno.h>

#include "symbolizer/assembly/closure_owner.h"
#include "symbolizer/names/display_name.h"
#include "symbolizer/names/generated_names.h"
#include "symbolizer/names/method_name.h"

#define MAX_SIGNATURE_BYTES 4096
#define IMPLEMENTED_AS_ASYNC 0x2000
#define UNKNOWN_CODE_KEY UINT64_MAX

int assembly_new(struct blob *bytes, uint64_t origin, bool is_mapped, const char *file_name,
                 struct assembly **ret_assembly)
{
    AUTO_FREE struct assembly *assembly = calloc(1, sizeof(*assembly));
    if (!assembly)
        return -ENOMEM;
    const int result = pe_image_init(&assembly->pe, bytes, origin, is_mapped);
    if (result < 0)
        return result;
    r2r_image_init(&assembly->code, &assembly->pe);
    if (!assembly->pe.metadata.rva) {
        r2r_image_read_header(&assembly->code);
        assembly->pe.metadata = assembly->code.sections.manifest;
    }
    /* Its code can be unwound even so. */
    if (metadata_init(&assembly->metadata, &assembly->pe) < 0)
        assembly->metadata = (struct metadata){.image = &assembly->pe};
    const char *name = metadata_string(&assembly->metadata, TABLE_ASSEMBLY, 1, ASSEMBLY_NAME);
    assembly->name = name ? arena_copy(&assembly->storage, name, strlen(name)) : NULL;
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
    hash_map_done(&assembly->kept_names);
    arena_done(&assembly->storage);
    hash_map_done(&assembly->components);
    free(assembly);
}

size_t assembly_bytes(const struct assembly *assembly)
{
    return sizeof(*assembly) + frame_set_bytes(&assembly->frames) + hash_map_bytes(&assembly->kept_names);
}

static void keep_name(struct assembly *assembly, const struct frame *frame)
{
    AUTO(frame_name_done) struct frame_name name = {0};
    frame_describe(frame, &name);
    const size_t bytes = frame_name_kept_bytes(&name) + sizeof(struct kept_name);
    /* The component of a frame without a name may yet be found. */
    if (name.is_placeholder || !allowance_take(blob_allowance(assembly->pe.bytes), bytes))
        return;
    const struct kept_name kept = frame_name_keep(&name, &assembly->storage);
    struct kept_name *copy = kept.display ? arena_copy(&assembly->storage, &kept, sizeof(kept)) : NULL;
    if (copy)
        (void)hash_map_set_pointer(&assembly->kept_names, frame->key, copy);
}

void assembly_keep_names(struct assembly *assembly)
{
    HASH_MAP_FOREACH(slot, &assembly->frames.by_key)
        if (!hash_map_pointer(&assembly->kept_names, slot->key))
            keep_name(assembly, slot->pointer);
}

void assembly_add_file_name(const struct assembly *assembly, struct text *out)
{
    if (assembly->pe.origin == 0 && !assembly->pe.is_mapped)
        text_add(out, assembly->file_name);
    else if (r2r_image_component_count(&assembly->code) > 0)
        text_printf(out, "%s.r2r.dll", assembly->file_name); /* as the SDK calls it */
    else
        text_printf(out, "%s.dll", assembly->name ? assembly->name : assembly->file_name);
}

static uint32_t find_type_of(const struct metadata *metadata, uint32_t method_row)
{
    return metadata_search(metadata, TABLE_TYPE_DEF, TYPE_DEF_FIRST_METHOD, method_row);
}

static bool add_owner_type(struct signature_scope scope, const struct r2r_instance *method, struct text *out)
{
    struct cursor owner = method->owner_type;
    if (owner.failed || method->owner.is_primitive)
        return method->table == TABLE_METHOD_DEF &&
               signature_add_type_name(scope.metadata, TABLE_TYPE_DEF, find_type_of(scope.metadata, method->row), out);
    signature_read_type(scope, &owner, out);
    return !owner.failed && text_string(out)[0] != '?';
}

/* The raw name stays the runtime's. */
static void show_under_owner(const struct metadata *metadata, uint32_t row, const char *method, struct frame_name *name)
{
    AUTO_TEXT struct text type = {0};
    if (!closure_owner_add_type(metadata, find_type_of(metadata, row), method, &type))
        return;
    text_clear(&name->display);
    method_name_add(text_string(&type), method, &name->display);
}

/* `assembly` has the method's row. */
static bool name_instance(const struct assembly *assembly, const struct r2r_instance *method, struct frame_name *name)
{
    const struct metadata *metadata = &assembly->metadata;
    const struct signature_scope scope = {metadata, method->assembly};
    const bool is_definition = method->table == TABLE_METHOD_DEF;
    const char *method_name =
        metadata_string(metadata, method->table, method->row, is_definition ? METHOD_DEF_NAME : MEMBER_REF_NAME);
    AUTO_TEXT struct text type = {0};
    if (!method_name || !add_owner_type(scope, method, &type))
        return false;

    display_name_set_method(name, assembly->name ? assembly->name : "", text_string(&type), method_name);
    if (is_definition && (strstr(text_string(&name->raw), BASIC_LAMBDA) || strstr(text_string(&type), BASIC_CLOSURE)))
        show_under_owner(metadata, method->row, method_name, name);
    struct cursor arguments = method->method_arguments;
    if (!arguments.failed) {
        text_add(&name->raw, "[");
        signature_read_type_list(scope, &arguments, &name->raw);
        text_add(&name->raw, "]");
    }
    const unsigned signature_column = is_definition ? METHOD_DEF_SIGNATURE : MEMBER_REF_SIGNATURE;
    const struct cursor signature = metadata_blob(metadata, method->table, method->row, signature_column);
    signature_add_parameters(metadata, signature.left <= MAX_SIGNATURE_BYTES ? signature : cursor_failed(), &name->raw);
    return true;
}

static struct r2r_instance plain_method(uint32_t row)
{
    return (struct r2r_instance){
        .table = TABLE_METHOD_DEF, .row = row, .owner_type = cursor_failed(), .method_arguments = cursor_failed()};
}

bool assembly_name_method(const struct assembly *assembly, uint32_t row, struct frame_name *name)
{
    const struct r2r_instance method = plain_method(row);
    return name_instance(assembly, &method, name);
}

/* Gives the assembly that has the row of a body's method, or NULL. */
static const struct assembly *find_method(const struct assembly *image, uint32_t body, struct r2r_instance *ret_method)
{
    const struct r2r_image *code = &image->code;
    if (!code->owners)
        return NULL;
    const struct r2r_owner owner = code->owners[body];
    *ret_method = plain_method(owner.value);
    if (owner.role != R2R_METHOD &&
        (owner.role != R2R_INSTANCE || !r2r_image_read_instance(code, owner.value, ret_method) || ret_method->is_slot))
        return NULL;
    if (!code->components)
        return ret_method->assembly == 0 ? image : NULL;

    /* The type's row must agree, or the component is not the method's. */
    const struct assembly *component = hash_map_pointer(&image->components, r2r_image_find_component(code, body));
    const bool can_be_checked = component && ret_method->table == TABLE_METHOD_DEF && ret_method->owner.row;
    return can_be_checked && find_type_of(&component->metadata, ret_method->row) != ret_method->owner.row ? NULL
                                                                                                          : component;
}

bool assembly_identify(const struct assembly *assembly, uint32_t body, struct precompiled_method *ret_method)
{
    struct r2r_instance method;
    const struct assembly *owner = find_method(assembly, body, &method);
    if (!owner || method.table != TABLE_METHOD_DEF)
        return false;
    const bool is_async =
        metadata_cell(&owner->metadata, TABLE_METHOD_DEF, method.row, METHOD_DEF_IMPLEMENTATION) & IMPLEMENTED_AS_ASYNC;
    *ret_method = (struct precompiled_method){owner, method.row, method.is_async_variant,
                                              .is_async_thunk = is_async != method.is_async_variant};
    return true;
}

static void describe(const struct frame *frame, struct frame_name *name)
{
    const struct assembly *assembly = frame->owner;
    const struct kept_name *kept = hash_map_pointer(&assembly->kept_names, frame->key);
    if (kept) {
        frame_name_set_kept(name, kept);
        return;
    }
    struct r2r_instance method;
    const struct assembly *owner =
        frame->key == UNKNOWN_CODE_KEY ? NULL : find_method(assembly, (uint32_t)frame->key, &method);
    if (owner && name_instance(owner, &method, name)) {
        text_add(&name->raw, "[PreJIT]");
        return;
    }
    AUTO_TEXT struct text file = {0};
    assembly_add_file_name(assembly, &file);
    frame_name_set_placeholder(name, FRAME_MANAGED, text_string(&file));
    if (frame->key != UNKNOWN_CODE_KEY)
        text_printf(&name->raw, "%s+0x%x", text_string(&file),
                    r2r_image_function(&assembly->code, (uint32_t)frame->key).begin);
    const bool has_own_name = assembly->name && r2r_image_component_count(&assembly->code) == 0;
    text_add(&name->module, has_own_name ? assembly->name : text_string(&file));
}

struct frame *assembly_unknown_frame(struct assembly *assembly)
{
    return frame_set_get(&assembly->frames, describe, assembly, UNKNOWN_CODE_KEY);
}

/* The image's metadata is a manifest, whose first references are the components. */
const char *assembly_component_name(const struct assembly *composite, uint32_t index)
{
    if (index >= r2r_image_component_count(&composite->code))
        return NULL;
    return metadata_string(&composite->metadata, TABLE_ASSEMBLY_REF, index + 1, ASSEMBLY_REF_NAME);
}

int assembly_adopt_component(struct assembly *composite, uint32_t index, const struct assembly *component)
{
    struct cursor wanted = r2r_image_component_id(&composite->code, index);
    const struct cursor found = metadata_module_id(&component->metadata);
    if (found.failed || !cursor_accept(&wanted, found.at, found.left) || component->code.function_count > 0)
        return -ESTALE;
    return hash_map_set_pointer(&composite->components, index, (void *)component);
}

static bool index_code(struct assembly *assembly)
{
    struct r2r_image *code = &assembly->code;
    if (code->is_indexed || !r2r_image_index(code))
        return code->owners != NULL;
    const char *name;
    for (uint32_t i = 0; (name = assembly_component_name(assembly, i)); i++)
        if (strcmp(name, "System.Private.CoreLib") == 0)
            code->core_library = i;
    return true;
}

static bool can_be_named(const struct assembly *assembly, uint32_t body)
{
    const struct r2r_image *code = &assembly->code;
    struct r2r_instance method;
    if (!code->components)
        return assembly->name && find_method(assembly, body, &method);
    const uint32_t component = r2r_image_find_component(code, body);
    return assembly_component_name(assembly, component) && !r2r_image_component_id(code, component).failed;
}

uint32_t assembly_count_nameless(struct assembly *assembly)
{
    const struct r2r_image *code = &assembly->code;
    if (code->function_count == 0 || !index_code(assembly))
        return code->function_count;
    uint32_t count = 0;
    for (uint32_t i = 0; i < code->function_count; i++)
        count +=
            (code->owners[i].role == R2R_METHOD || code->owners[i].role == R2R_INSTANCE) && !can_be_named(assembly, i);
    return count;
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
    (void)index_code(assembly);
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
