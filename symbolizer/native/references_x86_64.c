#include "symbolizer/native/references.h"

#define FUNCTION_ALIGNMENT 16

enum {
    MODRM_MODE_AND_BASE = 0xc7,
    MODRM_RELATIVE = 0x05,
    REX_WIDE = 0x48,
};

/* Gives 0 if the bytes at `offset`, which start with the kind's opcode, are hardly such an instruction. */
static uint32_t read_target(enum reference_kind kind, struct cursor code, size_t offset, uint32_t site)
{
    const uint32_t operand = (uint32_t)cursor_field(code, offset + 1, 4);
    if (kind == REFERENCE_CONSTANT)
        return offset > 0 && code.at[offset - 1] == REX_WIDE ? operand ^ (uint32_t)cursor_field(code, offset + 5, 4)
                                                             : 0;
    if (kind == REFERENCE_ADDRESS)
        return (operand & MODRM_MODE_AND_BASE) == MODRM_RELATIVE
                   ? site + 2 + (uint32_t)(sizeof(operand) + cursor_field(code, offset + 2, 4))
                   : 0;
    const uint32_t target = site + 1 + (uint32_t)sizeof(operand) + operand;
    return target % FUNCTION_ALIGNMENT == 0 ? target : 0;
}

int references_add(struct references *references, struct cursor code, size_t size, uint64_t address)
{
    static const uint8_t opcodes[REFERENCE_KIND_COUNT] = {0xe8, 0xe9, 0x8d, 0xb8}; /* call, jmp, lea, mov to rax */
    for (enum reference_kind kind = 0; kind < REFERENCE_KIND_COUNT && size > 0; kind++) {
        for (const uint8_t *at = code.at; (at = memchr(at, opcodes[kind], size - (size_t)(at - code.at))); at++) {
            const size_t offset = (size_t)(at - code.at);
            const uint32_t site = (uint32_t)(address + offset);
            const uint32_t target = read_target(kind, code, offset, site);
            if (target && references_push(&references->of_kind[kind], site, target) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}
