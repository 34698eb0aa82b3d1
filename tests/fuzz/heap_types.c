/* A runtime's types, their names and their static fields. The input is a process's memory: its version, a type, and
 * what that leads to, with an assembly's image at the end. */
#include "tests/fuzz/fuzz.h"

#include "symbolizer/heap/statics.h"
#include "symbolizer/heap/type_text.h"
#include "symbolizer/names/display_name.h"

enum {
    MEMORY_START = 0x10000,
    FIRST_TYPE = MEMORY_START + 0x40,
    TYPE_COUNT = 3,
};

static ssize_t read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct cursor rest = cursor_at(*(const struct cursor *)context, address - MEMORY_START);
    if (rest.left > 0)
        memcpy(buffer, rest.at, MIN(size, rest.left));
    return rest.left > 0 ? (ssize_t)MIN(size, rest.left) : -EIO;
}

static bool take_field(void *context, const char *name, uint64_t slot)
{
    AUTO_TEXT struct text shown = {0};
    display_name_add_field(text_string(context), name, &shown);
    return slot != 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor memory = cursor_over(data, size);
    const struct target target = {.context = &memory, .read_memory = read_memory};
    const struct address_space space = {0};
    struct clr_runtime runtime;
    clr_runtime_init(&runtime, &target, &(struct clr_file){.version.major = cursor_field(memory, 0, 1) % 16}, 0);
    AUTO(loaded_assemblies_done) struct loaded_assemblies assemblies = {.runtime = &runtime, .space = &space};
    const struct type_reader reader = {&target, &runtime.layout, &assemblies};
    for (uint64_t i = 0; i < TYPE_COUNT; i++) {
        AUTO_TEXT struct text text = {0};
        AUTO(frame_name_done) struct frame_name name = {0};
        struct managed_type type;
        (void)type_text_add(&reader, FIRST_TYPE + i * TYPE_HEADER_BYTES, &text);
        display_name_set_type(&name, text_string(&text));
        if (type_read(&reader, FIRST_TYPE + i * TYPE_HEADER_BYTES, &type))
            statics_visit(&reader, &type, take_field, &text);
    }
    return 0;
}
