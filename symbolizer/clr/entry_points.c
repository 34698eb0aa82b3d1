#include "symbolizer/clr/entry_points.h"

#include "symbolizer/native/native_image.h"

#define POINTER_BYTES 8

/* The string that a relocation puts at `place`, or NULL. */
static const char *string_at(const struct elf_file *file, struct cursor relocation, uint64_t place)
{
    Elf64_Shdr header;
    struct cursor strings = elf_file_section(file, ".rodata", &header);
    if (strings.failed || cursor_field(relocation, offsetof(Elf64_Rela, r_offset), 8) != place)
        return NULL;
    cursor_skip(&strings, cursor_field(relocation, offsetof(Elf64_Rela, r_addend), 8) - header.sh_addr);
    return cursor_string(&strings);
}

/* A QCall's entry is a name and a function. An FCall's is flags, a function and a name. */
const char *entry_points_find_name(const struct frame *frame)
{
    const struct native_image *image = native_image_of(frame);
    if (!image)
        return NULL;
    const uint64_t function = eh_frame_function_start(&image->tables, frame->key);
    struct cursor rest = elf_file_section(&image->file, ".rela.dyn", NULL);
    for (struct cursor previous = cursor_failed(); rest.left >= sizeof(Elf64_Rela);) {
        const struct cursor relocation = cursor_split(&rest, sizeof(Elf64_Rela));
        if (cursor_field(relocation, offsetof(Elf64_Rela, r_addend), 8) == function) {
            const uint64_t place = cursor_field(relocation, offsetof(Elf64_Rela, r_offset), 8);
            const char *before = string_at(&image->file, previous, place - POINTER_BYTES);
            return before ? before : string_at(&image->file, rest, place + POINTER_BYTES);
        }
        previous = relocation;
    }
    return NULL;
}
