#include "symbolizer/aot/aot_file.h"

enum {
    DIRECTORY_HEADER_BYTES = 16,
    DIRECTORY_ROW_COUNT = 12,
    DIRECTORY_ROW_SIZE = 14,
    ROW_WITH_END_BYTES = 24, /* a shorter row has the size in place of flags, and no end */
    MAX_ROWS = 1024,
    MAX_COMMENT_BYTES = 4096,
    FORMAT_OF_7 = 8,
    FORMAT_OF_9 = 10,
};

static struct aot_range find_section(const struct elf_file *elf, const char *name)
{
    Elf64_Shdr header;
    return elf_file_find_section(elf, name, &header) ? (struct aot_range){header.sh_addr, header.sh_size}
                                                     : (struct aot_range){0};
}

/* The compiler signs its work from .NET 10 on. Before, only the format tells the version. */
static struct clr_version find_version(const struct elf_file *elf, uint16_t format)
{
    if (format >= FORMAT_OF_7 && format <= FORMAT_OF_9)
        return (struct clr_version){format - FORMAT_OF_7 + 7U, 0, CLR_PATCH_UNKNOWN};
    const bool is_short = find_section(elf, ".comment").size <= MAX_COMMENT_BYTES;
    return clr_version_find(is_short ? elf_file_section(elf, ".comment", NULL) : cursor_failed(), ".NET: ilc ");
}

bool aot_file_recognise(const struct elf_file *elf, struct aot_file *ret_file)
{
    struct aot_file file = {.code = find_section(elf, "__managedcode")};
    const struct aot_range modules = file.code.size > 0 ? find_section(elf, "__modules") : (struct aot_range){0};
    if (modules.size == 0 || file.code.size > UINT32_MAX)
        return false;
    file.directory = elf_file_read_pointer(elf, modules.start);
    struct cursor in = elf_file_read(elf, file.directory, DIRECTORY_HEADER_BYTES);
    if (!cursor_accept(&in, "RTR", 4))
        return false;
    file.format = cursor_u16(&in);
    file.version = find_version(elf, file.format);
    file.unboxing_stubs = find_section(elf, "__unbox");
    *ret_file = file;
    return true;
}

struct aot_range aot_file_find_table(const struct aot_file *file, const struct elf_file *elf, enum aot_table table)
{
    const struct cursor header = elf_file_read(elf, file->directory, DIRECTORY_HEADER_BYTES);
    const uint64_t row_size = cursor_field(header, DIRECTORY_ROW_SIZE, 1);
    for (uint64_t i = 0; i < MIN(cursor_field(header, DIRECTORY_ROW_COUNT, 2), MAX_ROWS); i++) {
        const uint64_t address = file->directory + DIRECTORY_HEADER_BYTES + i * row_size;
        const struct cursor row = elf_file_read(elf, address, 8);
        if (cursor_field(row, 0, 4) != table)
            continue;
        const uint64_t start = elf_file_read_pointer(elf, address + 8);
        const uint64_t size =
            row_size == ROW_WITH_END_BYTES ? elf_file_read_pointer(elf, address + 16) - start : cursor_field(row, 4, 4);
        return size <= ELF_MAX_SECTION_BYTES ? (struct aot_range){start, size} : (struct aot_range){0};
    }
    return (struct aot_range){0};
}
