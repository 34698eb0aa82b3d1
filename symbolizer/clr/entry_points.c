#include "symbolizer/clr/entry_points.h"

#include "symbolizer/native/native_image.h"

#define POINTER_BYTES 8

struct strings {
    struct cursor bytes;
    uint64_t address;
};

/* The string that a relocation puts at `place`, or NULL. */
static const char *string_at(struct strings strings, struct cursor relocation, uint64_t place)
{
    if (cursor_field(relocation, offsetof(Elf64_Rela, r_offset), 8) != place)
        return NULL;
    cursor_skip(&strings.bytes, cursor_field(relocation, offsetof(Elf64_Rela, r_addend), 8) - strings.address);
    return cursor_string(&strings.bytes);
}

/* A QCall's entry is a name and a function. An FCall's is flags, a function and a name. */
void entry_points_list(const struct elf_file *file, entry_point_fn *take, void *context)
{
    Elf64_Shdr header = {0};
    struct strings strings = {elf_file_section(file, ".rodata", &header), 0};
    strings.address = header.sh_addr;
    struct cursor rest = elf_file_section(file, ".rela.dyn", NULL);
    for (struct cursor previous = cursor_failed(); rest.left >= sizeof(Elf64_Rela);) {
        const struct cursor relocation = cursor_split(&rest, sizeof(Elf64_Rela));
        const uint64_t function = cursor_field(relocation, offsetof(Elf64_Rela, r_addend), 8);
        const uint64_t place = cursor_field(relocation, offsetof(Elf64_Rela, r_offset), 8);
        const char *name = string_at(strings, previous, place - POINTER_BYTES);
        name = name ? name : string_at(strings, rest, place + POINTER_BYTES);
        if (name && function - strings.address >= strings.bytes.left)
            take(context, name, function);
        previous = relocation;
    }
}

struct wanted {
    uint64_t function;
    const char *name;
};

static void take_if_wanted(void *context, const char *name, uint64_t function)
{
    struct wanted *wanted = context;
    if (function == wanted->function && !wanted->name)
        wanted->name = name;
}

const char *entry_points_find_name(const struct frame *frame)
{
    const struct native_image *image = native_image_of(frame);
    if (!image)
        return NULL;
    struct wanted wanted = {eh_frame_function_start(&image->tables, frame->key), NULL};
    entry_points_list(&image->file, take_if_wanted, &wanted);
    return wanted.name;
}
