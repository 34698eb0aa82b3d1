#include "symbolizer/native/line_table.h"

#include "base/macros.h"
#include "symbolizer/native/debug_sections.h"

/* A row takes a few bytes in the file, and over a hundred in libdw while it reads. */
#define LIBDW_GROWTH 24
#define HIDDEN_LINE 0xfeefee

static int add_rows(struct line_table *table, Dwarf_Lines *lines, size_t count, uint64_t size,
                    struct allowance *allowance)
{
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *found = dwarf_onesrcline(lines, i);
        Dwarf_Addr address;
        int line;
        bool is_end;
        if (dwarf_lineaddr(found, &address) != 0 || address - table->start >= size || dwarf_lineno(found, &line) != 0 ||
            dwarf_lineendsequence(found, &is_end) != 0)
            continue;
        const char *file = dwarf_linesrc(found, NULL, NULL);
        const bool has_line = file && !is_end && line > 0 && line < HIDDEN_LINE;
        /* One sequence may end where the next begins. */
        struct line_row row = {(uint32_t)(address - table->start), has_line ? (uint32_t)line : 0,
                               .order = is_end ? 0 : (uint32_t)table->rows.count + 1};
        if (!allowance_take(allowance, sizeof(row)))
            return -EFBIG;
        if ((has_line && string_table_intern(&table->files, file, &row.file) < 0) || ARRAY_PUSH(&table->rows, row) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int compare_rows(const void *left_pointer, const void *right_pointer)
{
    const struct line_row *left = left_pointer;
    const struct line_row *right = right_pointer;
    return left->offset != right->offset ? COMPARE(left->offset, right->offset) : COMPARE(left->order, right->order);
}

int line_table_read(struct line_table *table, const struct elf_file *file, uint64_t start, uint64_t size)
{
    static const char *const names[DEBUG_SECTIONS_MAX] = {".debug_line", ".debug_line_str"};
    *table = (struct line_table){.start = start};
    AUTO(debug_sections_close) struct debug_sections sections = {0};
    int result = debug_sections_open(&sections, file, names, LIBDW_GROWTH);
    Dwarf_CU *unit = NULL;
    Dwarf_Lines *lines;
    size_t count;
    for (Dwarf_Off offset = 0, next;
         result == 0 && dwarf_next_lines(sections.dwarf, offset, &next, &unit, NULL, NULL, &lines, &count) == 0;
         offset = next)
        result = add_rows(table, lines, count, size, blob_allowance(file->bytes));
    if (result < 0)
        line_table_done(table);
    ARRAY_SORT(&table->rows, compare_rows);
    return result == 0 && table->rows.count == 0 ? -ENOENT : result;
}

uint32_t line_table_find(const struct line_table *table, uint64_t function, uint64_t address, const char **ret_file)
{
    size_t low = 0;
    for (size_t high = table->rows.count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (table->start + table->rows.items[middle].offset <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct line_row *row = low > 0 ? &table->rows.items[low - 1] : NULL;
    if (!row || !row->line || table->start + row->offset < function)
        return 0;
    *ret_file = string_table_get(&table->files, row->file);
    return row->line;
}

void line_table_done(struct line_table *table)
{
    ARRAY_DONE(&table->rows);
    string_table_done(&table->files);
}
