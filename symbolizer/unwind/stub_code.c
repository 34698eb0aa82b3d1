#include "symbolizer/unwind/stub_code.h"

#include "symbolizer/unwind/decoder.h"

bool stub_code_recognise(struct cursor code, uint64_t address, bool may_return)
{
    AUTO(decoder_free_pointer) struct decoder *decoder = NULL;
    if (decoder_new(&decoder) < 0)
        return false;
    const uint64_t start = address;
    struct effect effect;
    for (code = cursor_split(&code, MIN(code.left, STUB_CODE_MAX_BYTES));
         decoder_next(decoder, &code, address, &effect);) {
        const bool is_near = effect.target - (start - STUB_CODE_MAX_BYTES) < 2ULL * STUB_CODE_MAX_BYTES;
        address += effect.length;
        may_return &= effect.on_sp == SP_KEPT;
        if (effect.flow == FLOW_LEAVE || effect.flow == FLOW_COMPUTED_JUMP)
            return !effect.is_return || may_return;
        if (effect.flow == FLOW_JUMP || (effect.flow == FLOW_BRANCH && !is_near))
            return !is_near || effect.target >= address;
        if (effect.flow == FLOW_CALL || effect.flow == FLOW_TRAP ||
            (effect.flow == FLOW_BRANCH && effect.target < address))
            return false;
    }
    return false;
}
