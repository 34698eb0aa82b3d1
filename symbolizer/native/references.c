#include "symbolizer/native/references.h"

#define PAGE_BYTES (4 * KIB)
#define CHUNK_BYTES (128 * KIB)

/* A capture has only some of the pages. */
static void read_chunk(const struct blob *bytes, uint64_t offset, uint8_t *chunk, size_t size)
{
    if (blob_peek(bytes, offset, chunk, size) == (ssize_t)size)
        return;
    memset(chunk, 0, size);
    for (size_t done = 0; done < size; done += PAGE_BYTES)
        (void)blob_peek(bytes, offset + done, chunk + done, PAGE_BYTES);
}

int references_add_all(struct references *references, const struct elf_file *file)
{
    Elf64_Shdr text;
    if (!elf_file_find_section(file, ".text", &text) || text.sh_size > REFERENCES_MAX_CODE_BYTES ||
        text.sh_addr > INT32_MAX || text.sh_offset > blob_size(file->bytes))
        return -ENOEXEC;
    AUTO_FREE uint8_t *chunk = malloc(CHUNK_BYTES + PAGE_BYTES);
    int result = chunk ? 0 : -ENOMEM;
    const uint64_t end = text.sh_offset + text.sh_size;
    for (uint64_t offset = text.sh_offset; offset < end && result == 0;) {
        const size_t skipped = offset % PAGE_BYTES;
        const size_t size = MIN(CHUNK_BYTES - skipped, end - offset);
        read_chunk(file->bytes, offset - skipped, chunk, CHUNK_BYTES + PAGE_BYTES);
        result = references_add(references, cursor_over(chunk + skipped, size + REFERENCE_BYTES), size,
                                text.sh_addr + offset - text.sh_offset);
        offset += size;
    }
    return result;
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
