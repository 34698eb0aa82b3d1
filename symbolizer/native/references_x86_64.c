#include "symbolizer/native/references.h"

#include <emmintrin.h>

#define FUNCTION_ALIGNMENT 16

enum {
    OPCODE_CALL = 0xe8,
    OPCODE_JUMP = 0xe9,
    OPCODE_LEA = 0x8d,
    OPCODE_MOVE_TO_RAX = 0xb8,
    MODRM_MODE_AND_BASE = 0xc7,
    MODRM_RELATIVE = 0x05,
    REX_WIDE = 0x48,
    BRANCH_BYTES = 5,
    LEA_BYTES = 6, /* from its opcode on */
};

typedef uint8_t lanes __attribute__((vector_size(16)));

/* A bit for each of the first 16 bytes at which a reference may start. Nearly all of a runtime's megabytes are passed
 * over here, and a branch must lead to where a function could start. */
static unsigned find_starts(const uint8_t bytes[static sizeof(lanes) + 1], uint64_t address)
{
    static const lanes places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    lanes first;
    lanes second;
    memcpy(&first, bytes, sizeof(first));
    memcpy(&second, bytes + 1, sizeof(second));
    const lanes targets = second + places + (uint8_t)(address + BRANCH_BYTES);
    return (unsigned)_mm_movemask_epi8(
        (__m128i)((((first == OPCODE_CALL) | (first == OPCODE_JUMP)) & (targets % FUNCTION_ALIGNMENT == 0)) |
                  ((first == OPCODE_LEA) & ((second & MODRM_MODE_AND_BASE) == MODRM_RELATIVE)) |
                  ((first == REX_WIDE) & (second == OPCODE_MOVE_TO_RAX))));
}

static int add_one(struct references *references, struct cursor code, uint32_t site)
{
    const uint64_t first = cursor_field(code, 0, 1);
    enum reference_kind kind = first == OPCODE_CALL ? REFERENCE_CALL : REFERENCE_JUMP;
    uint32_t target = site + BRANCH_BYTES + (uint32_t)cursor_field(code, 1, 4);
    if (first == OPCODE_LEA) {
        kind = REFERENCE_ADDRESS;
        target = site + LEA_BYTES + (uint32_t)cursor_field(code, 2, 4);
    } else if (first == REX_WIDE) {
        kind = REFERENCE_CONSTANT;
        target = (uint32_t)(cursor_field(code, 2, 4) ^ cursor_field(code, 6, 4));
    }
    return target ? references_push(&references->of_kind[kind], site, target) : 0;
}

int references_add(struct references *references, struct cursor code, size_t size, uint64_t address)
{
    for (size_t offset = 0; offset < size; offset += sizeof(lanes)) {
        const uint8_t *bytes = code.at + offset;
        uint8_t last[sizeof(lanes) + 1];
        if (code.left - offset < sizeof(last))
            bytes = memcpy(memset(last, 0, sizeof(last)), bytes, code.left - offset);
        for (unsigned starts = find_starts(bytes, address + offset); starts; starts &= starts - 1) {
            const size_t start = offset + (size_t)__builtin_ctz(starts);
            if (start < size && add_one(references, cursor_at(code, start), (uint32_t)(address + start)) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}
