/* The unwinder and the runtime's structures. The input is a process's memory from address 0: the runtime's version, the
 * registers, its code map, generated code and a stack are all in it, so that small numbers are pointers. */
#include "tests/fuzz/fuzz.h"

#include "symbolizer/assembly/debug_info.h"
#include "symbolizer/clr/jit_debug_info.h"
#include "symbolizer/method_search.h"
#include "symbolizer/process_walk.h"

enum {
    DAC_TABLE = 8,
    REGISTERS = 16,
    DESCRIPTOR = 0x200,
};

static ssize_t read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct cursor rest = cursor_at(*(const struct cursor *)context, address);
    if (rest.left > 0)
        memcpy(buffer, rest.at, MIN(size, rest.left));
    return rest.left > 0 ? (ssize_t)MIN(size, rest.left) : -EIO;
}

static uint64_t now(void *context)
{
    (void)context;
    return 1;
}

static bool wants_any(void *context, const struct frame_name *name)
{
    (void)context;
    return name->display.length > 0;
}

static void take_body(void *count, const struct found_body *body)
{
    *(size_t *)count += strlen(text_string(&body->name->raw));
}

static void search_methods(struct process_model *model)
{
    size_t count = 0;
    struct method_search *search;
    if (method_search_new(model, model->target, (struct method_seeker){wants_any, take_body, &count}, &search) < 0)
        return;
    (void)method_search_run(search, UINT64_MAX);
    (void)method_search_run(search, 0);
    (void)method_search_wants_freeable(search);
    method_search_free(search);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor memory = cursor_over(data, size);
    const struct target target = {.context = &memory, .read_memory = read_memory, .now = now};
    struct module_cache modules = {0};
    struct process_model *model;
    if (size == 0 || process_model_new(&target, &modules, &model) < 0)
        return 0;
    static struct module runtime_module;
    clr_runtime_init(&model->runtime, &target,
                     &(struct clr_file){{.major = data[0] % 16}, DAC_TABLE, .descriptor = DESCRIPTOR}, 0);
    model->runtime_module = data[0] & 16 ? NULL : &runtime_module;
    (void)process_model_add_mapping(model, &(struct mapping){.end = size, .path = ""});
    process_model_prepare(model);

    struct thread_state thread = {.time = 1, .stack.bytes = memory};
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        thread.registers[number] = cursor_field(memory, REGISTERS + 8 * number, 8);
    struct walk walk = {0};
    process_walk_copy(model, &thread, &walk);
    for (size_t i = 0; i < MIN(walk.frames.count, 64); i++)
        fuzz_describe(walk.frames.items[i]);
    uint32_t il_offset;
    ARRAY_FOREACH(method, &model->methods.methods)
        (void)jit_debug_info_find(&model->runtime, (*method)->body.debug_info, 16, &il_offset);
    if (model->runtime_module)
        search_methods(model);
    ARRAY_DONE(&walk.frames);
    process_model_free(model);
    return 0;
}
