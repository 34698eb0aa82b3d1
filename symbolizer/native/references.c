#include "symbolizer/native/references.h"

#include "symbolizer/native/text_chunks.h"

static int add_chunk(void *references, struct cursor code, uint64_t address)
{
    return references_add(references, code, code.left - TEXT_CHUNKS_OVERLAP, address);
}

int references_add_all(struct references *references, const struct elf_file *file)
{
    Elf64_Shdr text;
    if (!elf_file_find_section(file, ".text", &text) || text.sh_size > TEXT_CHUNKS_MAX_BYTES ||
        text.sh_addr > INT32_MAX)
        return -ENOEXEC;
    return text_chunks_visit(file, add_chunk, references);
}

size_t references_find(const struct reference_list *list, size_t index, uint64_t target)
{
    const size_t count = list->targets.count;
    const wchar_t *found = index < count ? wmemchr(list->targets.items + index, (wchar_t)target, count - index) : NULL;
    return found ? (size_t)(found - list->targets.items) : count;
}

void references_done(struct references *references)
{
    for (size_t kind = 0; kind < REFERENCE_KIND_COUNT; kind++) {
        ARRAY_DONE(&references->of_kind[kind].sites);
        ARRAY_DONE(&references->of_kind[kind].targets);
    }
}
