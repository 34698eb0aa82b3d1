#include "symbolizer/native/elf_file.h"

#include <elfutils/libdwelf.h>

#include "base/macros.h"

#define LIBELF_BYTES_PER_SECTION 256U

/* libelf reads the tables of headers straight from the blob's copy, so they must be there first. */
static int load_headers(struct blob *bytes)
{
    Elf64_Ehdr header;
    const struct cursor in = blob_range(bytes, 0, sizeof(header));
    if (in.failed)
        return -ENOEXEC;
    memcpy(&header, in.at, sizeof(header));
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB)
        return -ENOEXEC;
    /* These two say that the true count is elsewhere and may be in the millions. No loadable file needs that. */
    if (header.e_phnum == PN_XNUM || (header.e_shnum == 0 && header.e_shoff != 0))
        return -ENOTSUP;
    if (header.e_phoff % 8 != 0 || header.e_shoff % 8 != 0 ||
        blob_range(bytes, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)).failed)
        return -EBADMSG;
    (void)blob_range(bytes, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    return allowance_take(blob_allowance(bytes), header.e_shnum * LIBELF_BYTES_PER_SECTION) ? 0 : -EFBIG;
}

static bool read_segment(const struct elf_file *file, size_t index, Elf64_Phdr *ret_segment)
{
    return gelf_getphdr(file->elf, (int)index, ret_segment) != NULL;
}

int elf_file_init(struct elf_file *file, struct blob *bytes)
{
    *file = (struct elf_file){.bytes = bytes};
    const int result = load_headers(bytes);
    if (result < 0)
        return result;
    (void)elf_version(EV_CURRENT);
    file->elf = elf_memory((char *)blob_bytes(bytes), blob_size(bytes));
    if (!file->elf)
        return -EBADMSG;

    size_t names;
    if (elf_getshdrstrndx(file->elf, &names) == 0)
        (void)elf_file_section_at(file, names);
    Elf64_Phdr segment;
    for (size_t i = 0; read_segment(file, i, &segment); i++)
        if (segment.p_type == PT_LOAD && ARRAY_PUSH(&file->segments, segment) < 0)
            return -ENOMEM;
    return 0;
}

void elf_file_done(struct elf_file *file)
{
    (void)elf_end(file->elf);
    ARRAY_DONE(&file->segments);
    *file = (struct elf_file){0};
}

bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t *ret_address)
{
    ARRAY_FOREACH(segment, &file->segments) {
        if (segment->p_flags & PF_X && offset - segment->p_offset < segment->p_filesz) {
            *ret_address = segment->p_vaddr + (offset - segment->p_offset);
            return true;
        }
    }
    return false;
}

struct cursor elf_file_read(const struct elf_file *file, uint64_t address, uint64_t size)
{
    ARRAY_FOREACH(segment, &file->segments) {
        const uint64_t inside = address - segment->p_vaddr;
        if (inside < segment->p_filesz)
            return blob_up_to(file->bytes, segment->p_offset + inside, MIN(size, segment->p_filesz - inside));
    }
    return cursor_failed();
}

/* Some linkers write the value in its place too. Others leave it to the relocation. */
uint64_t elf_file_read_pointer(const struct elf_file *file, uint64_t address)
{
    const uint64_t written = cursor_field(elf_file_read(file, address, 8), 0, 8);
    struct cursor rest = written ? cursor_failed() : elf_file_section(file, ".rela.dyn", NULL);
    while (rest.left >= sizeof(Elf64_Rela)) {
        const struct cursor relocation = cursor_split(&rest, sizeof(Elf64_Rela));
        if (cursor_field(relocation, offsetof(Elf64_Rela, r_offset), 8) == address)
            return cursor_field(relocation, offsetof(Elf64_Rela, r_addend), 8);
    }
    return written;
}

bool elf_file_find_code_section(const struct elf_file *file, uint64_t address, uint64_t *ret_start, uint64_t *ret_end)
{
    Elf64_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR && address >= header.sh_addr &&
            address < header.sh_addr + header.sh_size) {
            *ret_start = header.sh_addr;
            *ret_end = header.sh_addr + header.sh_size;
            return true;
        }
    }
    return false;
}

static struct cursor load_section(const struct elf_file *file, const Elf64_Shdr *header)
{
    if (header->sh_type == SHT_NOBITS || header->sh_flags & SHF_COMPRESSED || header->sh_size > ELF_MAX_SECTION_BYTES)
        return cursor_failed();
    return blob_range(file->bytes, header->sh_offset, header->sh_size);
}

struct cursor elf_file_section_at(const struct elf_file *file, size_t index)
{
    Elf64_Shdr header;
    return gelf_getshdr(elf_getscn(file->elf, index), &header) ? load_section(file, &header) : cursor_failed();
}

size_t elf_file_find_section(const struct elf_file *file, const char *name, Elf64_Shdr *ret_header)
{
    size_t names_index;
    if (elf_getshdrstrndx(file->elf, &names_index) != 0)
        return 0;
    const struct cursor names = elf_file_section_at(file, names_index);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        struct cursor found =
            gelf_getshdr(section, ret_header) ? cursor_at(names, ret_header->sh_name) : cursor_failed();
        if (cursor_accept(&found, name, strlen(name) + 1))
            return elf_ndxscn(section);
    }
    return 0;
}

struct cursor elf_file_section(const struct elf_file *file, const char *name, Elf64_Shdr *ret_header)
{
    Elf64_Shdr header;
    if (!elf_file_find_section(file, name, &header))
        return cursor_failed();
    if (ret_header)
        *ret_header = header;
    return load_section(file, &header);
}

struct cursor elf_file_build_id(const struct elf_file *file)
{
    const void *id = NULL;
    const ssize_t size =
        elf_file_section(file, ".note.gnu.build-id", NULL).failed ? 0 : dwelf_elf_gnu_build_id(file->elf, &id);
    return cursor_over(id, size > 0 && size <= ELF_MAX_BUILD_ID_BYTES ? (size_t)size : 0);
}

const char *elf_file_debug_link(const struct elf_file *file, uint32_t *ret_crc)
{
    struct cursor link = elf_file_section(file, ".gnu_debuglink", NULL);
    *ret_crc = (uint32_t)cursor_field(link, link.left - 4, 4);
    const char *name = cursor_string(&link);
    return name && name[0] && !strchr(name, '/') ? name : NULL;
}
