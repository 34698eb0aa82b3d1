#include "symbolizer/native/tableless_code.h"

#include "symbolizer/native/symbols.h"

/* For all stretches of a file. */
#define MAX_ANALYSED_BYTES (2 * CODE_RULES_MAX_BYTES)
#define MAX_STRETCHES 1024

static int analyse(const struct elf_file *file, uint64_t start, uint64_t end, struct code_rules *ret_rules)
{
    AUTO(symbols_starts_done) struct symbol_starts starts = {0};
    Elf64_Ehdr header;
    struct cursor code = elf_file_read(file, start, end - start);
    code = cursor_split(&code, end - start);
    if (code.failed || !gelf_getehdr(file->elf, &header) || header.e_machine != ARCHITECTURE_ELF_MACHINE ||
        symbols_list_starts(file, start, end, &starts) < 0)
        return -EBADMSG;
    const struct code_stretch stretch = {start, code, starts.list.items, starts.list.count, header.e_entry};
    return code_rules_derive(&stretch, blob_allowance(file->bytes), ret_rules);
}

bool tableless_code_rule(struct tableless_code *code, const struct elf_file *file, const struct eh_frame *tables,
                         uint64_t address, struct unwind_rule *ret_rule)
{
    ARRAY_FOREACH(stretch, &code->stretches)
        if (address >= stretch->start && address < stretch->end)
            return code_rules_find(stretch, address, ret_rule);

    struct code_rules rules = {0};
    if (code->stretches.count >= MAX_STRETCHES || ARRAY_RESERVE(&code->stretches, code->stretches.count + 1) < 0 ||
        !elf_file_find_code_section(file, address, &rules.start, &rules.end) ||
        !eh_frame_narrow_to_gap(tables, address, &rules.start, &rules.end))
        return false;
    const uint64_t size = rules.end - rules.start;
    if (size <= MIN(CODE_RULES_MAX_BYTES, MAX_ANALYSED_BYTES - code->analysed_bytes)) {
        code->analysed_bytes += size;
        (void)analyse(file, rules.start, rules.end, &rules);
    }
    code->stretches.items[code->stretches.count++] = rules;
    return code_rules_find(&rules, address, ret_rule);
}

void tableless_code_done(struct tableless_code *code)
{
    ARRAY_FOREACH(stretch, &code->stretches)
        code_rules_done(stretch);
    ARRAY_DONE(&code->stretches);
}
