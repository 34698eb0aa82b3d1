#include "symbolizer/clr/frame_limit.h"

#include "symbolizer/native/text_chunks.h"

/* Each ends with a short jump, which is taken while there is room. The wanted instruction follows its distance. */
static const struct sequence {
    const char *bytes;
    size_t size;
} sequences[] = {
    /* Up to .NET 10: mov eax, [rsi]; test rcx, rcx; je; cmp eax, 100; jb */
    {"\x8b\x06\x48\x85\xc9\x74\x09\x83\xf8\x64\x72", 11},
    /* .NET 11: mov ecx, [rsi]; test rcx, rcx; je; cmp ecx, 99; jbe */
    {"\x8b\x0e\x48\x85\xc9\x74\x07\x83\xf9\x63\x76", 11},
};

static int search_chunk(void *ret_address, struct cursor chunk, uint64_t address)
{
    for (const struct sequence *known = sequences; known < sequences + COUNT_OF(sequences); known++) {
        const struct cursor rest = cursor_after(chunk, known->bytes, known->size);
        if (!rest.failed) {
            *(uint64_t *)ret_address = address + (chunk.left - rest.left) + 1;
            return 1;
        }
    }
    return 0;
}

uint64_t frame_limit_find(const struct elf_file *file)
{
    uint64_t address = 0;
    (void)text_chunks_visit(file, search_chunk, &address);
    return address;
}
