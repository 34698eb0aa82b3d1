#include "symbolizer/assembly/pe.h"

#include <errno.h>

#include "base/macros.h"

enum {
    MAX_HEADER_BYTES = 4096,
    DOS_HEADER_LINK = 0x3c,
    MAGIC_64_BIT = 0x20b,
    DIRECTORIES_32_BIT = 96,
    DIRECTORIES_64_BIT = 112,
    DIRECTORY_EXPORTS = 0,
    DIRECTORY_EXCEPTIONS = 3,
    DIRECTORY_DEBUG = 6,
    DIRECTORY_CLI = 14,
    SECTION_HEADER_BYTES = 40,
    CLI_HEADER_BYTES = 72,
    CLI_METADATA = 8,
    CLI_NATIVE_HEADER = 64,
    EXPORTS_ADDRESSES = 28,
};

struct pe_directory pe_directory_read(struct cursor *in)
{
    struct pe_directory directory;
    directory.rva = cursor_u32(in);
    directory.size = cursor_u32(in);
    return directory;
}

static struct pe_directory directory_at(struct cursor in, uint64_t offset)
{
    cursor_skip(&in, offset);
    return pe_directory_read(&in);
}

int pe_image_init(struct pe_image *image, struct blob *bytes, uint64_t origin, bool is_mapped)
{
    *image = (struct pe_image){.bytes = bytes, .origin = origin, .is_mapped = is_mapped};
    const struct cursor start = blob_up_to(bytes, origin, MAX_HEADER_BYTES);
    struct cursor in = cursor_at(start, cursor_field(start, DOS_HEADER_LINK, 4));
    if (start.left < 2 || memcmp(start.at, "MZ", 2) != 0 || !cursor_accept(&in, "PE\0", 4))
        return -ENOEXEC;

    const struct cursor file_header = cursor_split(&in, 20);
    const struct cursor optional = cursor_split(&in, cursor_field(file_header, 16, 2));
    const uint64_t section_count = cursor_field(file_header, 2, 2);
    if (section_count > PE_MAX_SECTIONS)
        return -EBADMSG;
    for (; image->section_count < section_count; image->section_count++) {
        const struct cursor header = cursor_split(&in, SECTION_HEADER_BYTES);
        image->sections[image->section_count] = (struct pe_section){
            .rva = (uint32_t)cursor_field(header, 12, 4),
            .size = (uint32_t)cursor_field(header, 16, 4),
            .file_offset = (uint32_t)cursor_field(header, 20, 4),
        };
    }
    if (in.failed)
        return -EBADMSG;

    const struct cursor directories =
        cursor_at(optional, cursor_field(optional, 0, 2) == MAGIC_64_BIT ? DIRECTORIES_64_BIT : DIRECTORIES_32_BIT);
    image->exceptions = directory_at(directories, 8 * (uint64_t)DIRECTORY_EXCEPTIONS);
    image->debug = directory_at(directories, 8 * (uint64_t)DIRECTORY_DEBUG);
    const struct cursor cli =
        pe_image_read(image, directory_at(directories, 8 * (uint64_t)DIRECTORY_CLI).rva, CLI_HEADER_BYTES);
    image->metadata = directory_at(cli, CLI_METADATA);
    image->native_header = directory_at(cli, CLI_NATIVE_HEADER);
    if (cli.failed) { /* An older composite image has its header as its only export. */
        const uint32_t exports = directory_at(directories, 8 * (uint64_t)DIRECTORY_EXPORTS).rva;
        const uint64_t addresses = cursor_field(pe_image_read(image, (uint64_t)exports + EXPORTS_ADDRESSES, 4), 0, 4);
        image->native_header.rva = (uint32_t)cursor_field(pe_image_read(image, addresses, 4), 0, 4);
    }
    return 0;
}

static const struct pe_section *find_section(const struct pe_image *image, uint64_t rva)
{
    for (const struct pe_section *section = image->sections; section < image->sections + image->section_count;
         section++)
        if (rva - section->rva < section->size)
            return section;
    return NULL;
}

struct cursor pe_image_read(const struct pe_image *image, uint64_t rva, uint64_t size)
{
    const struct pe_section *section = find_section(image, rva);
    if (!section)
        return cursor_failed();
    const uint64_t inside = rva - section->rva;
    const uint64_t offset = image->is_mapped ? rva : section->file_offset + inside;
    return blob_up_to(image->bytes, image->origin + offset, MIN(size, section->size - inside));
}

bool pe_image_rva_of_offset(const struct pe_image *image, uint64_t file_offset, uint32_t *ret_rva)
{
    for (const struct pe_section *section = image->sections; section < image->sections + image->section_count;
         section++) {
        if (file_offset - section->file_offset < section->size) {
            *ret_rva = section->rva + (uint32_t)(file_offset - section->file_offset);
            return true;
        }
    }
    return false;
}

bool pe_image_offset_of_rva(const struct pe_image *image, uint64_t rva, uint64_t *ret_file_offset)
{
    const struct pe_section *section = find_section(image, rva);
    if (section)
        *ret_file_offset = section->file_offset + (rva - section->rva);
    return section != NULL;
}
