#include "symbolizer/native/eh_frame.h"

#include <dwarf.h>

#include "base/macros.h"

#define PAIR_BYTES 8
#define MAX_ENTRY_BYTES MIB
/* libdw keeps a copy of each entry that it passes, which is about this many times as large. */
#define LIBDW_GROWTH 3

static struct cursor load_index(const struct elf_file *file, uint64_t *ret_address)
{
    /* The encodings that every linker uses. */
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    Elf64_Shdr header;
    struct cursor in = elf_file_section(file, ".eh_frame_hdr", &header);
    if (!cursor_accept(&in, usual, sizeof(usual)))
        return cursor_failed();
    *ret_address = header.sh_addr;
    cursor_skip(&in, 4);
    return cursor_split(&in, PAIR_BYTES * (uint64_t)cursor_u32(&in));
}

bool eh_frame_init(struct eh_frame *tables, const struct elf_file *file)
{
    *tables = (struct eh_frame){.bytes = file->bytes};
    const size_t number = elf_file_find_section(file, ".eh_frame", &tables->section);
    if (number == 0 || tables->section.sh_type == SHT_NOBITS)
        return false;
    tables->index = load_index(file, &tables->index_address);

    /* libdw overlooks an index that comes after the section, as gold puts it, and then reads from the first entry on.
     */
    Elf64_Shdr unused;
    const bool is_searched = tables->index.left > 0 && elf_file_find_section(file, ".eh_frame_hdr", &unused) < number;
    return is_searched || (!elf_file_section_at(file, number).failed &&
                           allowance_take(blob_allowance(file->bytes), LIBDW_GROWTH * tables->section.sh_size));
}

static uint64_t read_address(const struct eh_frame *tables, struct cursor pair, uint64_t offset)
{
    return tables->index_address + (uint64_t)(int32_t)cursor_field(pair, offset, 4);
}

static struct cursor find_pair(const struct eh_frame *tables, uint64_t address)
{
    size_t low = 0;
    for (size_t high = tables->index.left / PAIR_BYTES; low < high;) {
        const size_t middle = (low + high) / 2;
        if (read_address(tables, tables->index, middle * PAIR_BYTES) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? cursor_at(tables->index, (low - 1) * PAIR_BYTES) : cursor_failed();
}

static struct cursor load_record(const struct eh_frame *tables, uint64_t offset)
{
    const uint64_t length = cursor_field(blob_range(tables->bytes, offset, 4), 0, 4);
    return blob_up_to(tables->bytes, offset, 4 + MIN(length, MAX_ENTRY_BYTES));
}

bool eh_frame_load_entry(const struct eh_frame *tables, uint64_t address)
{
    const struct cursor pair = find_pair(tables, address);
    if (pair.failed)
        return true;
    const uint64_t offset = tables->section.sh_offset + read_address(tables, pair, 4) - tables->section.sh_addr;
    /* The word behind an entry's length says how far back its common entry is. */
    const struct cursor entry = load_record(tables, offset);
    return entry.left >= 8 && load_record(tables, offset + 4 - cursor_field(entry, 4, 4)).left >= 8;
}

uint64_t eh_frame_function_start(const struct eh_frame *tables, uint64_t address)
{
    const struct cursor pair = find_pair(tables, address);
    return pair.failed ? address : read_address(tables, pair, 0);
}
