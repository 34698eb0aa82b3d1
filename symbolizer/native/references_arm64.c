#include "symbolizer/native/references.h"

#include "symbolizer/unwind/rule.h"

#define PAGE_BYTES 4096U

static uint32_t distance_of_adr(uint32_t word)
{
    return 4 * (uint32_t)signed_field(word, 5, 19) + bit_field(word, 29, 2);
}

/* The compiler may put other instructions between an adrp and its add. Gives 0 if there is no add. */
static uint32_t complete_page(uint32_t adrp, uint32_t site, struct cursor following)
{
    for (unsigned i = 1; i < REFERENCE_BYTES / INSTRUCTION_BYTES; i++) {
        const uint32_t word = cursor_u32(&following);
        if ((word & 0xffc00000) == 0x91000000 && bit_field(word, 5, 5) == bit_field(adrp, 0, 5))
            return site - site % PAGE_BYTES + distance_of_adr(adrp) * PAGE_BYTES + bit_field(word, 10, 12);
    }
    return 0;
}

int references_add(struct references *references, struct cursor code, size_t size, uint64_t address)
{
    for (size_t offset = 0; offset < size; offset += INSTRUCTION_BYTES) {
        const uint32_t site = (uint32_t)(address + offset);
        const uint32_t word = cursor_u32(&code);
        enum reference_kind kind = REFERENCE_ADDRESS;
        uint32_t target = 0;
        if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
            target = site + INSTRUCTION_BYTES * (uint32_t)signed_field(word, 0, 26);
            kind = word >> 31 ? REFERENCE_CALL : REFERENCE_JUMP;
        } else if ((word & 0x9f000000) == 0x10000000) { /* adr */
            target = site + distance_of_adr(word);
        } else if ((word & 0x9f000000) == 0x90000000) {
            target = complete_page(word, site, code);
        }
        if (target && references_push(&references->of_kind[kind], site, target) < 0)
            return -ENOMEM;
    }
    return 0;
}
