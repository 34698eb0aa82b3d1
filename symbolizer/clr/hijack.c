#include "symbolizer/clr/hijack.h"

#include "symbolizer/native/text_chunks.h"

#define MUSL_NAME "libc.musl-"

struct search {
    typeof(hijack_search_chunk) *in_chunk;
    struct hijack_code code;
};

static int search_chunk(void *context, struct cursor chunk, uint64_t address)
{
    struct search *search = context;
    return search->in_chunk(chunk, address, &search->code);
}

static bool search_text(const struct elf_file *file, typeof(hijack_search_chunk) *in_chunk,
                        struct hijack_code *ret_code)
{
    struct search search = {.in_chunk = in_chunk};
    if (text_chunks_visit(file, search_chunk, &search) <= 0)
        return false;
    *ret_code = search.code;
    ret_code->is_for_musl = !cursor_after(elf_file_section(file, ".dynstr", NULL), MUSL_NAME, strlen(MUSL_NAME)).failed;
    return true;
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
