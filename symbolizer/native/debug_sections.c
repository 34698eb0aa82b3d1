#include "symbolizer/native/debug_sections.h"

#include "base/text.h"

#define ALIGNMENT 8
#define FIRST_SECTION 2 /* behind the empty one and the names */

struct file_start {
    Elf64_Ehdr header;
    Elf64_Shdr sections[FIRST_SECTION + DEBUG_SECTIONS_MAX];
};

static void append_section(struct text *image, Elf64_Shdr *header, struct cursor content)
{
    text_add_uint(image, 0, -image->length % ALIGNMENT);
    header->sh_offset = image->length;
    header->sh_size = content.left;
    text_append(image, content.at, content.left);
}

/* Appends it, if the file has it. */
static int copy_section(struct debug_sections *sections, const struct elf_file *file, const char *name, unsigned growth,
                        struct text *image, Elf64_Shdr *header)
{
    Elf64_Shdr found;
    if (!name || !elf_file_find_section(file, name, &found) || found.sh_type == SHT_NOBITS)
        return -ENOENT;
    const struct cursor content = found.sh_size <= ELF_MAX_SECTION_BYTES
                                      ? blob_range(file->bytes, found.sh_offset, found.sh_size)
                                      : cursor_failed();
    const uint64_t size =
        found.sh_flags & SHF_COMPRESSED ? cursor_field(content, offsetof(Elf64_Chdr, ch_size), 8) : content.left;
    if (content.failed || size > ELF_MAX_SECTION_BYTES ||
        !allowance_take(sections->allowance, content.left + growth * size))
        return -EFBIG;
    sections->taken_bytes += content.left + growth * size;
    header->sh_type = SHT_PROGBITS;
    header->sh_flags = found.sh_flags & SHF_COMPRESSED;
    append_section(image, header, content);
    return 0;
}

int debug_sections_open(struct debug_sections *sections, const struct elf_file *file,
                        const char *const names[DEBUG_SECTIONS_MAX], unsigned growth)
{
    *sections = (struct debug_sections){.allowance = blob_allowance(file->bytes)};
    struct file_start start = {.sections[1].sh_type = SHT_STRTAB};
    AUTO_TEXT struct text image = {0};
    AUTO_TEXT struct text strings = {0};
    text_append(&image, &start, sizeof(start));
    text_add_char(&strings, '\0');
    for (size_t i = 0; i < DEBUG_SECTIONS_MAX; i++) {
        Elf64_Shdr *header = &start.sections[FIRST_SECTION + i];
        const int result = copy_section(sections, file, names[i], growth, &image, header);
        if (result < 0 && i == 0)
            return result;
        header->sh_name = result == 0 ? (uint32_t)strings.length : 0;
        if (result == 0)
            text_append(&strings, names[i], strlen(names[i]) + 1);
    }
    append_section(&image, &start.sections[1], cursor_over(strings.bytes, strings.length));
    if (!image.failed && !strings.failed && gelf_getehdr(file->elf, &start.header)) {
        start.header.e_phnum = 0;
        start.header.e_shoff = offsetof(struct file_start, sections);
        start.header.e_shnum = COUNT_OF(start.sections);
        start.header.e_shstrndx = 1;
        memcpy(image.bytes, &start, sizeof(start));
        sections->elf = elf_memory(image.bytes, image.length);
        sections->image = (uint8_t *)TAKE(image.bytes);
        sections->dwarf = sections->elf ? dwarf_begin_elf(sections->elf, DWARF_C_READ, NULL) : NULL;
    }
    if (sections->dwarf)
        return 0;
    debug_sections_close(sections);
    return -EBADMSG;
}

void debug_sections_close(struct debug_sections *sections)
{
    (void)dwarf_end(sections->dwarf);
    (void)elf_end(sections->elf);
    free(sections->image);
    if (sections->allowance)
        allowance_give_back(sections->allowance, sections->taken_bytes);
    *sections = (struct debug_sections){0};
}
