#include "symbolizer/native/symbols.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

enum {
    MAX_DEMANGLED_BYTES = 4096
};

/* Any user can have a file searched for a runtime's exports, by mapping it. A runtime's tables have some KB. */
#define MAX_SEARCHED_BYTES (4 * MIB)

struct symbol_reader {
    struct cursor symbols, strings;
};

static bool open_symbols(const struct elf_file *file, const char *section, uint64_t max_bytes,
                         struct symbol_reader *ret_reader)
{
    Elf64_Shdr header;
    Elf64_Shdr strings_header;
    const size_t number = elf_file_find_section(file, section, &header);
    if (number == 0 || !gelf_getshdr(elf_getscn(file->elf, header.sh_link), &strings_header) ||
        MAX(header.sh_size, strings_header.sh_size) > max_bytes)
        return false;
    ret_reader->symbols = elf_file_section_at(file, number);
    if (ret_reader->symbols.failed)
        return false;
    ret_reader->strings = elf_file_section_at(file, header.sh_link);
    /* With a NUL at the end, every offset inside the table is a string. */
    return ret_reader->strings.left > 0 && ret_reader->strings.at[ret_reader->strings.left - 1] == '\0';
}

/* The name of the next symbol that is defined in the file, or NULL at the end. */
static const char *next_symbol(struct symbol_reader *reader, Elf64_Sym *ret_symbol)
{
    for (const uint8_t *bytes; (bytes = cursor_take(&reader->symbols, sizeof(*ret_symbol)));) {
        memcpy(ret_symbol, bytes, sizeof(*ret_symbol));
        if (ret_symbol->st_shndx != SHN_UNDEF && ret_symbol->st_name > 0 && ret_symbol->st_name < reader->strings.left)
            return (const char *)reader->strings.at + ret_symbol->st_name;
    }
    return NULL;
}

/* Prefers `malloc` to `__libc_malloc`, and either to an internal alias. */
static uint32_t alias_rank(const Elf64_Sym *symbol, const char *name)
{
    const uint32_t is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
    const uint32_t is_old_version = strchr(name, '@') && !strstr(name, "@@");
    return is_local << 24 | is_old_version << 23 | (uint32_t)MIN(strspn(name, "_"), 3) << 16 |
           (uint32_t)strnlen(name, 255);
}

static int compare_symbols(const void *left_pointer, const void *right_pointer)
{
    const struct symbol *left = left_pointer;
    const struct symbol *right = right_pointer;
    if (left->start != right->start)
        return COMPARE(left->start, right->start);
    /* The search lands on the last alias. */
    return left->rank != right->rank ? COMPARE(right->rank, left->rank) : strcmp(right->name, left->name);
}

int symbol_table_add(struct symbol_table *table, const struct elf_file *file)
{
    struct symbol_reader reader;
    if (!open_symbols(file, ".symtab", ELF_MAX_SECTION_BYTES, &reader) &&
        !open_symbols(file, ".dynsym", ELF_MAX_SECTION_BYTES, &reader))
        return -ENOENT;
    if (!allowance_take(blob_allowance(file->bytes), reader.symbols.left / sizeof(Elf64_Sym) * sizeof(struct symbol)))
        return -EFBIG;
    int result = 0;
    Elf64_Sym entry;
    for (const char *name; result == 0 && (name = next_symbol(&reader, &entry));) {
        if (ELF64_ST_TYPE(entry.st_info) == STT_FUNC && entry.st_size > 0 && entry.st_size <= UINT32_MAX)
            result = ARRAY_PUSH(&table->symbols, (struct symbol){entry.st_value, (uint32_t)entry.st_size,
                                                                 alias_rank(&entry, name), name});
    }
    ARRAY_SORT(&table->symbols, compare_symbols);
    return result;
}

const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
    size_t low = 0;
    for (size_t high = table->symbols.count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (table->symbols.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct symbol *symbol = low > 0 ? &table->symbols.items[low - 1] : NULL;
    return symbol && address - symbol->start < symbol->size ? symbol : NULL;
}

void symbol_table_done(struct symbol_table *table)
{
    ARRAY_DONE(&table->symbols);
}

uint64_t symbols_find_export(const struct elf_file *file, const char *name)
{
    struct symbol_reader reader;
    if (!open_symbols(file, ".dynsym", MAX_SEARCHED_BYTES, &reader))
        return 0;
    Elf64_Sym entry;
    for (const char *found; (found = next_symbol(&reader, &entry));)
        if (strcmp(found, name) == 0)
            return entry.st_value;
    return 0;
}

int symbols_list_starts(const struct elf_file *file, uint64_t start, uint64_t end, struct symbol_starts *starts)
{
    struct symbol_reader reader;
    int result = 0;
    Elf64_Sym entry;
    for (const bool is_open = open_symbols(file, ".dynsym", MAX_SEARCHED_BYTES, &reader);
         is_open && result == 0 && next_symbol(&reader, &entry);)
        if (ELF64_ST_TYPE(entry.st_info) == STT_FUNC && entry.st_value >= start && entry.st_value < end)
            result = ARRAY_PUSH(&starts->list, entry.st_value);
    return result;
}

void symbols_starts_done(struct symbol_starts *starts)
{
    ARRAY_DONE(&starts->list);
}

struct demangler {
    struct text *out;
    size_t limit;
    jmp_buf give_up;
};

static void add_demangled(const char *piece, size_t length, void *context)
{
    struct demangler *demangler = context;
    /* A short name can expand exponentially. This demangler allocates nothing, so it can be left at any point. */
    if (demangler->out->length + length > demangler->limit)
        longjmp(demangler->give_up, 1);
    text_append(demangler->out, piece, length);
}

static bool demangle(const char *name, int options, struct text *out)
{
    struct demangler demangler = {.out = out, .limit = out->length + MAX_DEMANGLED_BYTES};
    if (setjmp(demangler.give_up) != 0)
        return false;
    return cplus_demangle_v3_callback(name, options, add_demangled, &demangler);
}

void symbols_demangle(const char *name, bool with_parameters, struct text *out)
{
    AUTO_TEXT struct text unversioned = {0};
    text_append(&unversioned, name, MIN(strcspn(name, "@"), MAX_DEMANGLED_BYTES));
    const size_t start = out->length;
    if (!demangle(text_string(&unversioned), DMGL_ANSI | (with_parameters ? DMGL_PARAMS : 0), out)) {
        text_truncate(out, start);
        text_add(out, text_string(&unversioned));
    }
}
