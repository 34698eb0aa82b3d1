#include "symbolizer/clr/frame_limit.h"

#include "base/macros.h"

#define CHUNK_BYTES (64 * KIB)
#define MAX_SEARCHED_BYTES (32 * MIB)
#define MAX_SEQUENCE_BYTES 32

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

uint64_t frame_limit_find(const struct elf_file *file)
{
    Elf64_Shdr text;
    if (!elf_file_find_section(file, ".text", &text))
        return 0;
    for (uint64_t done = 0; done < MIN(text.sh_size, MAX_SEARCHED_BYTES); done += CHUNK_BYTES - MAX_SEQUENCE_BYTES) {
        uint8_t chunk[CHUNK_BYTES];
        const ssize_t size = blob_peek(file->bytes, text.sh_offset + done, chunk, sizeof(chunk));
        for (const struct sequence *known = sequences; size > 0 && known < sequences + COUNT_OF(sequences); known++) {
            const uint8_t *found = memmem(chunk, (size_t)size, known->bytes, known->size);
            if (found)
                return text.sh_addr + done + (uint64_t)(found - chunk) + known->size + 1;
        }
    }
    return 0;
}
