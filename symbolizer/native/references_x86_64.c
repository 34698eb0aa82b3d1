#include "symbolizer/native/references.h"

#define FUNCTION_ALIGNMENT 16

enum {
    MODRM_MODE_AND_BASE = 0xc7,
    MODRM_RELATIVE = 0x05,
};

int references_add(struct references *references, struct cursor code, size_t size, uint64_t address)
{
    static const uint8_t opcodes[REFERENCE_KIND_COUNT] = {0xe8, 0xe9, 0x8d}; /* call, jmp, lea */
    for (enum reference_kind kind = 0; kind < REFERENCE_KIND_COUNT && size > 0; kind++) {
        const size_t before_distance = kind == REFERENCE_ADDRESS ? 2 : 1;
        for (const uint8_t *at = code.at; (at = memchr(at, opcodes[kind], size - (size_t)(at - code.at))); at++) {
            const size_t offset = (size_t)(at - code.at);
            const uint32_t site = (uint32_t)(address + offset);
            const uint32_t target =
                site + (uint32_t)(before_distance + sizeof(site) + cursor_field(code, offset + before_distance, 4));
            const bool is_likely = kind == REFERENCE_ADDRESS
                                       ? (cursor_field(code, offset + 1, 1) & MODRM_MODE_AND_BASE) == MODRM_RELATIVE
                                       : target % FUNCTION_ALIGNMENT == 0;
            if (is_likely && references_push(&references->of_kind[kind], site, target) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}
