/* Two functions of the runtime clear a Thread's flag "hijacked". One gets the Thread from its thread-local variable,
 * and the other puts the real return address back. The instructions before that flag's mask tell what is needed. */
#include "symbolizer/clr/hijack.h"

#define LOAD_MASK_OF_FLAG 0x12801001U /* mov w1, #~0x80 */
#define CALL_TLS_RESOLVER 0xd63f0020U /* blr x1 */
#define PAGE_BYTES 4096
/* An offset from the thread pointer is smaller, and an address of the loader's is larger. */
#define MAX_STATIC_TLS_BYTES (16 * MIB)

enum {
    EXAMINED_INSTRUCTIONS = 12,
    EXAMINED_BYTES = EXAMINED_INSTRUCTIONS * INSTRUCTION_BYTES,
    GENERAL_REGISTERS = 32,
};

/* adrp x0, page; ldr x1, [x0, #n]; add x0, x0, #n; blr x1. Gives the address of the descriptor that they use, or 0. */
static uint64_t read_tls_access(struct cursor in, uint64_t address)
{
    const uint32_t page = cursor_u32(&in);
    const uint32_t add = (uint32_t)cursor_field(in, INSTRUCTION_BYTES, INSTRUCTION_BYTES);
    if ((page & 0x9f00001f) != 0x90000000 || (add & 0xffc003ff) != 0x91000000 ||
        cursor_field(in, 2 * (uint64_t)INSTRUCTION_BYTES, INSTRUCTION_BYTES) != CALL_TLS_RESOLVER)
        return 0;
    const int64_t pages = 4 * (int64_t)signed_field(page, 5, 19) + bit_field(page, 29, 2);
    return address - address % PAGE_BYTES + (uint64_t)(pages * PAGE_BYTES) + bit_field(add, 10, 12);
}

/* `in` ends with mov x0, THREAD, which passes the flags: they are the Thread's first field. */
static void read_sequence(struct cursor in, uint64_t address, struct hijack_code *code)
{
    const uint32_t last = (uint32_t)cursor_field(in, in.left - INSTRUCTION_BYTES, INSTRUCTION_BYTES);
    if ((last & 0xffe0ffff) != 0xaa0003e0)
        return;
    const uint32_t thread = bit_field(last, 16, 5);
    uint32_t field_in[GENERAL_REGISTERS] = {0}; /* its offset, for a register that has been loaded from the Thread */
    uint64_t descriptor = 0;
    for (; in.left > 0; address += INSTRUCTION_BYTES) {
        descriptor = descriptor ? descriptor : read_tls_access(in, address);
        const uint32_t word = cursor_u32(&in);
        const uint32_t value = bit_field(word, 0, 5);
        const uint32_t base = bit_field(word, 5, 5);
        if ((word & 0xfffffc00) == 0xf8606800 && value == thread && descriptor) { /* ldr THREAD, [xN, x0] */
            code->tls_index = descriptor;
        } else if ((word & 0xffc00000) == 0xf9400000) { /* ldr */
            field_in[value] = base == thread ? 8 * bit_field(word, 10, 12) : 0;
        } else if ((word & 0xffe00000) == 0xa9400000 && base == thread) { /* ldp */
            field_in[value] = 8 * bit_field(word, 15, 6);
            field_in[bit_field(word, 10, 5)] = field_in[value] + 8;
        } else if ((word & 0xfffffc00) == 0xf9000000 && field_in[value] && field_in[base]) { /* str */
            code->saved_offset = field_in[value];
            code->slot_offset = field_in[base];
        }
    }
}

bool hijack_search_chunk(struct cursor chunk, uint64_t address, struct hijack_code *code)
{
    for (struct cursor in = cursor_at(chunk, EXAMINED_BYTES); in.left >= INSTRUCTION_BYTES;) {
        const size_t start = chunk.left - in.left - EXAMINED_BYTES;
        if (cursor_u32(&in) != LOAD_MASK_OF_FLAG)
            continue;
        struct cursor before = cursor_at(chunk, start);
        read_sequence(cursor_split(&before, EXAMINED_BYTES), address + start, code);
    }
    return code->tls_index && code->saved_offset;
}

/* The stub finds its Thread by an offset that the linker has written into a movz and a movk, adds that to the thread
 * pointer, and loads the real return address. The place on the stack comes before that. */
bool hijack_search_aot_chunk(struct cursor chunk, uint64_t address, struct hijack_code *code)
{
    /* nop; nop; mrs x2, tpidr_el0; add x2, x2, x0; ldp x0, x30, [sp], #16 */
    static const uint32_t middle[] = {0xd503201f, 0xd503201f, 0xd53bd042, 0x8b000042, 0xa8c17be0};
    (void)address;
    for (struct cursor rest = chunk; !(rest = cursor_after(rest, middle, sizeof(middle))).failed;) {
        struct cursor in = cursor_at(chunk, chunk.left - rest.left - sizeof(middle) - 2 * (size_t)INSTRUCTION_BYTES);
        const uint32_t high = cursor_u32(&in);
        const uint32_t low = cursor_u32(&in);
        const uint32_t load = (uint32_t)cursor_field(rest, 0, INSTRUCTION_BYTES);
        const uint32_t saved_offset = 8 * bit_field(load, 10, 12);
        if ((high & 0xffe0001f) == 0xd2a00000 && (low & 0xffe0001f) == 0xf2800000 &&
            (load & 0xffc003ff) == 0xf940005e && saved_offset >= 8) { /* ldr x30, [x2, #saved] */
            *code = (struct hijack_code){.tls_offset = bit_field(high, 5, 16) << 16 | bit_field(low, 5, 16),
                                         .saved_offset = saved_offset,
                                         .slot_offset = saved_offset - 8,
                                         .is_direct = true};
            return true;
        }
    }
    return false;
}

/* A descriptor is a function and its argument: the offset from the thread pointer if the loader has found room there,
 * and else the address of the module's number and the offset in its variables. */
int hijack_read_tls_index(const struct target *target, uint64_t address, struct hijack_place *place)
{
    uint64_t descriptor[2];
    if (target_read(target, address, descriptor, sizeof(descriptor)) < 0 || !descriptor[0] || !descriptor[1])
        return -EAGAIN;
    uint64_t index[2] = {0, descriptor[1]};
    if (descriptor[1] > MAX_STATIC_TLS_BYTES && target_read(target, descriptor[1], index, sizeof(index)) < 0)
        return -EAGAIN;
    place->tls_module = index[0];
    place->tls_offset = index[1];
    return 0;
}

/* The stub's table is right. */
void hijack_correct_rule(const struct target *target, uint64_t start, struct unwind_rule *rule)
{
    (void)target;
    (void)start;
    (void)rule;
}
