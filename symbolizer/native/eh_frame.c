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

static uint64_t entry_offset(const struct eh_frame *tables, struct cursor pair)
{
    return tables->section.sh_offset + read_address(tables, pair, 4) - tables->section.sh_addr;
}

bool eh_frame_load_entry(const struct eh_frame *tables, uint64_t address)
{
    const struct cursor pair = find_pair(tables, address);
    if (pair.failed)
        return true;
    const uint64_t offset = entry_offset(tables, pair);
    /* The word behind an entry's length says how far back its common entry is. */
    const struct cursor entry = load_record(tables, offset);
    return entry.left >= 8 && load_record(tables, offset + 4 - cursor_field(entry, 4, 4)).left >= 8;
}

uint64_t eh_frame_function_start(const struct eh_frame *tables, uint64_t address)
{
    const struct cursor pair = find_pair(tables, address);
    return pair.failed ? address : read_address(tables, pair, 0);
}

static uint64_t read_relative(struct cursor entry, uint64_t entry_address, uint64_t offset)
{
    const int32_t distance = (int32_t)cursor_field(entry, offset, 4);
    return distance ? entry_address + offset + (uint64_t)(int64_t)distance : 0;
}

static bool read_function(const struct eh_frame *tables, struct cursor pair, struct eh_function *ret_function)
{
    enum {
        START = 8,
        SIZE = 12,
        EXTRA_SIZE = 16,
        DATA = 17
    };
    if (pair.failed)
        return false;
    const struct cursor entry = load_record(tables, entry_offset(tables, pair));
    const uint64_t address = read_address(tables, pair, 4);
    const uint64_t start = read_relative(entry, address, START);
    *ret_function =
        (struct eh_function){start, start + cursor_field(entry, SIZE, 4),
                             cursor_field(entry, EXTRA_SIZE, 1) == 4 ? read_relative(entry, address, DATA) : 0};
    return start == read_address(tables, pair, 0);
}

bool eh_frame_find_function(const struct eh_frame *tables, uint64_t address, struct eh_function *ret_function)
{
    struct eh_function function;
    if (!read_function(tables, find_pair(tables, address), &function) || address >= function.end)
        return false;
    *ret_function = function;
    return true;
}

size_t eh_frame_function_count(const struct eh_frame *tables)
{
    return tables->index.left / PAIR_BYTES;
}

uint64_t eh_frame_start_at(const struct eh_frame *tables, size_t index)
{
    return read_address(tables, tables->index, index * PAIR_BYTES);
}

bool eh_frame_narrow_to_gap(const struct eh_frame *tables, uint64_t address, uint64_t *start, uint64_t *end)
{
    const struct cursor before = find_pair(tables, address);
    const struct cursor after = before.failed ? tables->index : cursor_at(before, PAIR_BYTES);
    struct eh_function function = {0};
    if (!before.failed && !read_function(tables, before, &function))
        return false;
    *start = MAX(*start, function.end);
    if (after.left >= PAIR_BYTES)
        *end = MIN(*end, read_address(tables, after, 0));
    return address >= *start && address < *end;
}
