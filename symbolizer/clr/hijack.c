#include "symbolizer/clr/hijack.h"

#define MUSL_NAME "libc.musl-"
#define CHUNK_BYTES (64 * KIB)
#define MAX_SEARCHED_BYTES (32 * MIB)
#define SEQUENCE_BYTES 128 /* at most */

static bool search_text(const struct elf_file *file, typeof(hijack_search_chunk) *search, struct hijack_code *ret_code)
{
    Elf64_Shdr text;
    *ret_code = (struct hijack_code){0};
    if (!elf_file_find_section(file, ".text", &text))
        return false;
    for (uint64_t done = 0; done < MIN(text.sh_size, MAX_SEARCHED_BYTES); done += CHUNK_BYTES - SEQUENCE_BYTES) {
        uint8_t chunk[CHUNK_BYTES];
        const ssize_t size = blob_peek(file->bytes, text.sh_offset + done, chunk, sizeof(chunk));
        if (size < SEQUENCE_BYTES)
            return false;
        if (search(cursor_over(chunk, (size_t)size), text.sh_addr + done, ret_code)) {
            const struct cursor needed = elf_file_section(file, ".dynstr", NULL);
            ret_code->is_for_musl = !cursor_after(needed, MUSL_NAME, strlen(MUSL_NAME)).failed;
            return true;
        }
    }
    return false;
}

bool hijack_find_code(const struct elf_file *file, struct hijack_code *ret_code)
{
    return search_text(file, hijack_search_chunk, ret_code);
}

bool hijack_find_aot_code(const struct elf_file *file, struct hijack_code *ret_code)
{
    return search_text(file, hijack_search_aot_chunk, ret_code);
}

int hijack_locate(const struct hijack_code *code, const struct target *target, uint64_t load_bias,
                  struct hijack_place *ret_place)
{
    struct hijack_place place = {0,
                                 code->tls_offset,
                                 code->is_for_musl ? 8 : 16,
                                 code->state_offset,
                                 code->saved_offset,
                                 code->slot_offset,
                                 code->is_direct};
    const int result = code->tls_index ? hijack_read_tls_index(target, load_bias + code->tls_index, &place) : 0;
    if (result == 0)
        *ret_place = place;
    return result;
}
