#include "symbolizer/unwind/cfi.h"

#include <dwarf.h>
#include <errno.h>

#include "base/macros.h"

enum {
    NO_REGISTER = 0xff,
    MAX_EXPRESSION_DEPTH = 8,
};

/* The value of an expression, in terms of registers that are not known yet: base + index × scale + offset; or, if
 * `is_loaded`, the word at that address plus `addend`. That covers PLT entries, functions that realign the stack, and
 * the hand-written frames of OpenSSL. */
struct term {
    uint8_t base, index, scale;
    bool is_loaded;
    uint64_t offset, addend;
};

static struct term constant(uint64_t value)
{
    return (struct term){.base = NO_REGISTER, .offset = value};
}

static bool is_constant(const struct term *term)
{
    return term->base == NO_REGISTER && term->scale == 0;
}

static bool add(struct term *sum, const struct term *other)
{
    if (is_constant(other)) {
        *(sum->is_loaded ? &sum->addend : &sum->offset) += other->offset;
        return true;
    }
    if (sum->is_loaded || sum->scale || other->is_loaded || other->base != NO_REGISTER)
        return false;
    sum->index = other->index;
    sum->scale = other->scale;
    sum->offset += other->offset;
    return true;
}

static bool combine(uint8_t operation, struct term *left, const struct term *right)
{
    if (operation == DW_OP_plus)
        return add(left, right);
    if (!is_constant(right) || left->is_loaded || left->scale)
        return false;
    if (operation == DW_OP_mul && !is_constant(left) && right->offset > 0 && right->offset <= UINT8_MAX) {
        *left = (struct term){.base = NO_REGISTER,
                              .index = left->base,
                              .scale = (uint8_t)right->offset,
                              .offset = left->offset * right->offset};
        return true;
    }
    if (!is_constant(left))
        return false;
    if (operation == DW_OP_and)
        left->offset &= right->offset;
    else if (operation == DW_OP_ge)
        left->offset = left->offset >= right->offset;
    else if (operation == DW_OP_shl && right->offset < 64)
        left->offset <<= right->offset;
    else
        return false;
    return true;
}

/* The term of an operation that takes nothing from the stack. */
static bool leaf_term(const Dwarf_Op *op, uint64_t address, struct term *ret_term)
{
    const bool is_short_register = op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31;
    if (is_short_register || op->atom == DW_OP_bregx || op->atom == DW_OP_regx) {
        const uint64_t number = is_short_register ? (uint64_t)op->atom - DW_OP_breg0 : op->number;
        const uint64_t offset = is_short_register ? op->number : op->number2;
        /* Only the low bits of the pc are ever used, and loading does not change them. */
        *ret_term = number == REGISTER_PC ? constant(address + offset)
                                          : (struct term){.base = (uint8_t)number, .offset = offset};
        return number < REGISTER_COUNT;
    }
    if (op->atom == DW_OP_call_frame_cfa)
        *ret_term = (struct term){.base = REGISTER_CFA};
    else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        *ret_term = constant((uint64_t)op->atom - DW_OP_lit0);
    else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        *ret_term = constant(op->number);
    else
        return false;
    return true;
}

static bool fits_32_bits(uint64_t value)
{
    return (int64_t)value == (int32_t)value;
}

static bool evaluate(const Dwarf_Op *ops, size_t count, uint64_t address, struct term *ret_term)
{
    struct term stack[MAX_EXPRESSION_DEPTH];
    size_t depth = 0;
    for (const Dwarf_Op *op = ops; op && op < ops + count; op++) {
        if (depth < COUNT_OF(stack) && leaf_term(op, address, &stack[depth])) {
            depth++;
        } else if (depth > 0 && op->atom == DW_OP_plus_uconst) {
            const struct term operand = constant(op->number);
            (void)add(&stack[depth - 1], &operand);
        } else if (depth > 0 && op->atom == DW_OP_deref && !stack[depth - 1].is_loaded) {
            stack[depth - 1].is_loaded = true;
        } else if (depth > 1 && combine(op->atom, &stack[depth - 2], &stack[depth - 1])) {
            depth--;
        } else {
            return false;
        }
    }
    if (depth == 0)
        return false;
    *ret_term = stack[depth - 1];
    return ret_term->base != NO_REGISTER && fits_32_bits(ret_term->offset) && fits_32_bits(ret_term->addend);
}

/* A register that the frame does not mention is left as PLACE_UNCHANGED. */
static bool find_place(Dwarf_Frame *frame, int number, uint64_t address, struct unwind_place *ret_place)
{
    Dwarf_Op storage[3];
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_register(frame, number, storage, &ops, &count) != 0)
        return false;
    /* libdw tells "the same value" from "undefined" by giving no array. Only for a link register does that matter. */
    if (count == 0 && !ops && ARCHITECTURE_LINK_REGISTER && number == ARCHITECTURE_LINK_REGISTER)
        *ret_place = (struct unwind_place){.kind = PLACE_VALUE, .base = ARCHITECTURE_LINK_REGISTER};
    if (count == 0)
        return true;

    const bool ends_in_value = ops[count - 1].atom == DW_OP_stack_value;
    struct term term;
    if (!evaluate(ops, count - ends_in_value, address, &term) || term.is_loaded || term.scale)
        return false;
    const bool is_value = ends_in_value || ops[0].atom == DW_OP_regx;
    *ret_place = (struct unwind_place){
        .kind = is_value ? PLACE_VALUE : PLACE_MEMORY, .base = term.base, .offset = (int32_t)term.offset};
    return true;
}

int cfi_rule(Dwarf_CFI *cfi, uint64_t address, struct unwind_rule *ret_rule)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    if (dwarf_cfi_addrframe(cfi, address, &frame) != 0)
        return -ENOENT;

    struct unwind_rule rule = {.kind = UNWIND_TABLE};
    if (!find_place(frame, dwarf_frame_info(frame, NULL, NULL, NULL), address, &rule.return_address))
        return -ENOTSUP;
    if (rule.return_address.kind == PLACE_UNCHANGED) {
        *ret_rule = (struct unwind_rule){.kind = UNWIND_ENTRY};
        return 0;
    }

    Dwarf_Op *ops;
    size_t count;
    struct term cfa;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0 || !evaluate(ops, count, address, &cfa) ||
        !find_place(frame, REGISTER_FP, address, &rule.fp) || !find_place(frame, REGISTER_BASE, address, &rule.base))
        return -ENOTSUP;
    rule.cfa = (struct unwind_place){
        .kind = cfa.is_loaded ? PLACE_MEMORY : PLACE_VALUE, .base = cfa.base, .offset = (int32_t)cfa.offset};
    rule.cfa_index = cfa.index;
    rule.cfa_scale = cfa.scale;
    rule.cfa_addend = (int32_t)cfa.addend;
    *ret_rule = rule;
    return 0;
}
