#include "symbolizer/aot/aot_image.h"

#include "symbolizer/names/display_name.h"
#include "symbolizer/unwind/instructions.h"
#include "symbolizer/unwind/stub_code.h"

#define RESUMING_METHOD "System.Runtime.CompilerServices.AsyncHelpers.RuntimeAsyncTask<>.DispatchContinuations"

enum {
    FIRST_FORMAT_WITH_RUNTIME_ASYNC = 17,

    /* In the first byte of what a function's unwind table points to. */
    INFO_FUNCLET_KIND = 3,
    INFO_IS_CALLED_BY_NATIVE_CODE = 8,
    INFO_DISTANCE_TO_METHOD = 5,

    MAX_START_UP_BYTES = 4096,
    MAX_START_UP_DEPTH = 2,
    MAX_START_UP_FUNCTIONS = 4096,
};

int aot_image_new(struct native_image *native, const struct aot_file *file, struct aot_image **ret_image)
{
    *ret_image = calloc(1, sizeof(**ret_image));
    if (!*ret_image)
        return -ENOMEM;
    **ret_image = (struct aot_image){native, .file = file};
    return 0;
}

void aot_image_free(struct aot_image *image)
{
    if (!image)
        return;
    aot_methods_done(&image->methods);
    hash_map_done(&image->start_up);
    frame_set_done(&image->frames);
    free(image);
}

size_t aot_image_bytes(const struct aot_image *image)
{
    return sizeof(*image) + hash_map_bytes(&image->start_up) + frame_set_bytes(&image->frames);
}

const struct aot_methods *aot_image_tables(struct aot_image *image)
{
    if (!image->has_read_methods)
        aot_methods_read(&image->methods, image->file, &image->native->file);
    image->has_read_methods = true;
    return &image->methods;
}

static struct aot_method *find_method(struct aot_image *image, uint64_t start)
{
    return aot_methods_find(aot_image_tables(image), start - image->file->code.start);
}

static struct cursor read_info(const struct aot_image *image, const struct eh_function *function)
{
    return function->data ? elf_file_read(&image->native->file, function->data, INFO_DISTANCE_TO_METHOD + 4)
                          : cursor_failed();
}

static bool lacks_name(struct aot_image *image, uint64_t start)
{
    const struct aot_method *method = find_method(image, start);
    return aot_range_has(image->file->code, start) && (!method || !method->name);
}

// NOLINTNEXTLINE(misc-no-recursion): three deep
static void note_start_up(struct aot_image *image, const struct eh_function *function, unsigned depth)
{
    if (image->start_up.count >= MAX_START_UP_FUNCTIONS || hash_map_number(&image->start_up, function->start) ||
        hash_map_set_number(&image->start_up, function->start, 1) < 0 || depth == MAX_START_UP_DEPTH)
        return;
    const struct cursor code =
        elf_file_read(&image->native->file, function->start, MIN(function->end - function->start, MAX_START_UP_BYTES));
    for (size_t offset = 0; offset < code.left; offset++) {
        const uint64_t target = instructions_call_target(cursor_at(code, offset), function->start + offset);
        struct eh_function callee;
        if (lacks_name(image, target) && native_image_find_function(image->native, target, &callee) &&
            callee.start == target)
            note_start_up(image, &callee, depth + 1);
    }
}

/* A method that native code calls has a name if the program has it. Without one it is the compiler's entry, and what it
 * calls, as far as that has no name either, prepares the runtime and calls Main(). */
static bool is_start_up(struct aot_image *image, uint64_t start)
{
    const struct eh_frame *tables = &image->native->tables;
    for (size_t i = 0; !image->has_found_start_up && i < eh_frame_function_count(tables); i++) {
        const uint64_t address = eh_frame_start_at(tables, i);
        struct eh_function function;
        if (lacks_name(image, address) && native_image_find_function(image->native, address, &function) &&
            (cursor_field(read_info(image, &function), 0, 1) & (INFO_FUNCLET_KIND | INFO_IS_CALLED_BY_NATIVE_CODE)) ==
                INFO_IS_CALLED_BY_NATIVE_CODE)
            note_start_up(image, &function, 0);
    }
    image->has_found_start_up = true;
    return hash_map_number(&image->start_up, start);
}

/* For code that has no name. `*ret_kind` is NULL for a stub of an unknown kind. */
static bool is_stub(struct aot_image *image, uint64_t start, const char **ret_kind)
{
    const struct aot_method *method = find_method(image, start);
    *ret_kind = "Unboxing";
    if (aot_range_has(image->file->unboxing_stubs, start))
        return true;
    if (!image->methods.has_stack_traces || (method && !method->is_hidden))
        return false;
    *ret_kind = "Startup";
    if (is_start_up(image, start))
        return true;
    *ret_kind = NULL;
    return method || stub_code_recognise(elf_file_read(&image->native->file, start, STUB_CODE_MAX_BYTES), start, false);
}

static void describe(const struct frame *frame, struct frame_name *name)
{
    struct aot_image *image = frame->owner;
    const struct aot_method *method = find_method(image, frame->key);
    if (method && aot_metadata_name_method(&image->methods.metadata, method->type_token, method->name, name))
        return;

    /* A symbol is the last resort, as its dots and underscores all look alike. */
    const struct frame *native = native_image_frame(image->native, frame->key);
    if (native)
        frame_describe(native, name);
    const char *kind;
    if (is_stub(image, frame->key, &kind)) {
        text_clear(&name->display);
        display_name_set_stub(name, kind);
    } else if (!native || name->is_placeholder) {
        AUTO_TEXT struct text where = {0};
        text_printf(&where, FRAME_UNNAMED_AOT "%s", image->native->name);
        frame_name_set_placeholder(name, FRAME_MANAGED, text_string(&where));
    } else {
        name->kind = FRAME_MANAGED;
    }
}

/* A thunk is listed under the name of its method, and hidden. */
static void note_async(const struct aot_image *image, const struct aot_method *method, struct aot_function *function)
{
    function->is_generated = method->is_hidden && !method->name;
    function->is_thunk = method->is_hidden && method->name;
    function->method_key = method->name ? (uint32_t)hash_mix((uint64_t)method->type_token << 32 | method->name) | 1 : 0;
    AUTO(frame_name_done) struct frame_name name = {0};
    function->resumes_methods =
        aot_metadata_name_method(&image->methods.metadata, method->type_token, method->name, &name) &&
        strcmp(text_string(&name.display), RESUMING_METHOD) == 0;
}

bool aot_image_find_function(struct aot_image *image, struct aot_instance instance, uint64_t address,
                             struct aot_function *ret_function)
{
    if (!aot_range_has(image->file->code, address) && !aot_range_has(image->file->unboxing_stubs, address))
        return false;
    struct eh_function found = {0};
    uint64_t start = native_image_find_function(image->native, address, &found) ? found.start : address;
    const struct cursor info = read_info(image, &found);
    *ret_function =
        (struct aot_function){found.start, found.end, .is_funclet = cursor_field(info, 0, 1) & INFO_FUNCLET_KIND};
    if (ret_function->is_funclet)
        start -= cursor_field(info, INFO_DISTANCE_TO_METHOD, 4);
    ret_function->frame = frame_set_get(&image->frames, describe, image, start);
    struct aot_method *method = find_method(image, start);
    if (method && method->instantiation && !method->type_token)
        method->type_token =
            aot_types_find_token(&image->methods, instance, instance.load_bias + method->instantiation);
    if (method && image->file->format >= FIRST_FORMAT_WITH_RUNTIME_ASYNC)
        note_async(image, method, ret_function);
    return true;
}
