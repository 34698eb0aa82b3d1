#include "symbolizer/unwind/decoder.h"

#include <errno.h>

#include "base/lazy_library.h"
#include "base/macros.h"
#include "symbolizer/unwind/effects.h"

#define QUOTE(number) #number
#define LIBRARY_NAME(major) "libcapstone.so." QUOTE(major)

struct decoder {
    csh handle;
    cs_insn *instruction;
};

static struct {
    LAZY_FUNCTION(cs_open);
    LAZY_FUNCTION(cs_option);
    LAZY_FUNCTION(cs_malloc);
    LAZY_FUNCTION(cs_disasm_iter);
    LAZY_FUNCTION(cs_free);
    LAZY_FUNCTION(cs_close);
} library;

static bool load_library(void)
{
    void *handle = LAZY_OPEN(LIBRARY_NAME(CS_API_MAJOR));
    return handle && LAZY_RESOLVE(&library, handle, cs_open) && LAZY_RESOLVE(&library, handle, cs_option) &&
           LAZY_RESOLVE(&library, handle, cs_malloc) && LAZY_RESOLVE(&library, handle, cs_disasm_iter) &&
           LAZY_RESOLVE(&library, handle, cs_free) && LAZY_RESOLVE(&library, handle, cs_close);
}

int decoder_new(struct decoder **ret_decoder)
{
    if (!library.cs_close && !load_library())
        return -ELIBACC;
    struct decoder *decoder = calloc(1, sizeof(*decoder));
    if (decoder && library.cs_open(effects_machine.architecture, effects_machine.mode, &decoder->handle) == CS_ERR_OK &&
        library.cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK)
        decoder->instruction = library.cs_malloc(decoder->handle);
    if (!decoder || !decoder->instruction) {
        decoder_free(decoder);
        return -ENOMEM;
    }
    *ret_decoder = decoder;
    return 0;
}

void decoder_free(struct decoder *decoder)
{
    if (decoder && decoder->instruction)
        library.cs_free(decoder->instruction, 1);
    if (decoder && decoder->handle)
        (void)library.cs_close(&decoder->handle);
    free(decoder);
}

bool decoder_next(struct decoder *decoder, struct cursor *code, uint64_t address, struct effect *ret_effect)
{
    struct cursor rest = *code;
    *ret_effect = effects_machine.undecodable;
    if (rest.left > 0 &&
        library.cs_disasm_iter(decoder->handle, &rest.at, &rest.left, &address, decoder->instruction)) {
        *ret_effect = (struct effect){.length = (uint8_t)decoder->instruction->size};
        effects_describe(decoder->instruction, ret_effect);
    }
    return cursor_take(code, ret_effect->length) != NULL;
}
