#include "symbolizer/native/text_chunks.h"

#define PAGE_BYTES (4 * KIB)
#define CHUNK_BYTES (64 * KIB)

/* A capture has only some of the pages. */
static void read_chunk(const struct blob *bytes, uint64_t offset, uint8_t *chunk, size_t size)
{
    if (blob_peek(bytes, offset, chunk, size) == (ssize_t)size)
        return;
    memset(chunk, 0, size);
    for (size_t done = 0; done < size; done += PAGE_BYTES)
        (void)blob_peek(bytes, offset + done, chunk + done, PAGE_BYTES);
}

int text_chunks_visit(const struct elf_file *file, text_chunk_fn *visit, void *context)
{
    Elf64_Shdr text;
    if (!elf_file_find_section(file, ".text", &text) || text.sh_offset > blob_size(file->bytes))
        return -ENOEXEC;
    int result = 0;
    const uint64_t end = MIN(text.sh_offset + MIN(text.sh_size, TEXT_CHUNKS_MAX_BYTES), blob_size(file->bytes));
    for (uint64_t offset = text.sh_offset; offset < end && result == 0;) {
        uint8_t chunk[CHUNK_BYTES + PAGE_BYTES];
        const size_t skipped = offset % PAGE_BYTES;
        const size_t size = MIN(CHUNK_BYTES - skipped, end - offset);
        read_chunk(file->bytes, offset - skipped, chunk, sizeof(chunk));
        result = visit(context, cursor_over(chunk + skipped, size + TEXT_CHUNKS_OVERLAP),
                       text.sh_addr + offset - text.sh_offset);
        offset += size;
    }
    return result;
}
