#include "symbolizer/unwind/effects.h"

#define WORD_BYTES 8

const struct effects_machine effects_machine = {CS_ARCH_X86, CS_MODE_64, {.length = 1, .flow = FLOW_TRAP}};

static bool is_register(const cs_x86_op *operand, x86_reg wanted)
{
    return operand->type == X86_OP_REG && operand->reg == wanted;
}

/* Whether the operand is memory at a fixed distance from `base`. */
static bool is_based_on(const cs_x86_op *operand, x86_reg base)
{
    return operand->type == X86_OP_MEM && operand->mem.base == base && operand->mem.index == X86_REG_INVALID &&
           operand->mem.segment == X86_REG_INVALID;
}

/* The bit of the kept register of which the operand is a part, or 0. */
static uint8_t kept_bit(const cs_x86_op *operand)
{
    if (operand->type != X86_OP_REG)
        return 0;
    const x86_reg part = operand->reg;
    if (part == X86_REG_RBP || part == X86_REG_EBP || part == X86_REG_BP || part == X86_REG_BPL)
        return 1 << KEPT_FP;
    const bool is_base =
        part == X86_REG_RBX || part == X86_REG_EBX || part == X86_REG_BX || part == X86_REG_BL || part == X86_REG_BH;
    return is_base ? 1 << KEPT_BASE : 0;
}

static void set_sp(struct effect *effect, enum effect_on_sp how, int64_t amount)
{
    effect->on_sp = (uint8_t)(amount == (int32_t)amount ? how : SP_UNKNOWN);
    effect->amount = (int32_t)amount;
}

static void note_save(struct effect *effect, const cs_x86_op *source, int64_t offset)
{
    if (source->size != WORD_BYTES || offset != (int16_t)offset)
        return;
    effect->saves = kept_bit(source);
    effect->saved_at[KEPT_FP] = effect->saved_at[KEPT_BASE] = (int16_t)offset;
}

/* For an instruction whose first operand is rsp, and is written. */
static void describe_change_of_sp(unsigned id, const cs_x86_op *source, struct effect *effect)
{
    if ((id == X86_INS_ADD || id == X86_INS_SUB) && source->type == X86_OP_IMM)
        set_sp(effect, SP_MOVED, (int32_t)source->imm * (id == X86_INS_ADD ? 1LL : -1LL));
    else if (id == X86_INS_LEA && is_based_on(source, X86_REG_RSP))
        set_sp(effect, SP_MOVED, source->mem.disp);
    else if (id == X86_INS_LEA && is_based_on(source, X86_REG_RBP))
        set_sp(effect, SP_FROM_FP, source->mem.disp);
    else
        set_sp(effect, id == X86_INS_MOV && is_register(source, X86_REG_RBP) ? SP_FROM_FP : SP_UNKNOWN, 0);
}

static void describe_plain(const cs_insn *instruction, struct effect *effect)
{
    const cs_x86 *details = &instruction->detail->x86;
    const cs_x86_op *first = &details->operands[0];
    const cs_x86_op *second = &details->operands[1];
    const unsigned id = instruction->id;
    if (details->op_count == 0 || id == X86_INS_CMP || id == X86_INS_TEST || id == X86_INS_BT)
        return;
    for (const cs_x86_op *operand = first; operand < first + details->op_count; operand++)
        if (operand->access & CS_AC_WRITE || (operand == first && details->op_count > 1))
            effect->overwrites |= kept_bit(operand);
    if (details->op_count < 2)
        return;

    if (is_register(first, X86_REG_RSP) || is_register(first, X86_REG_ESP))
        describe_change_of_sp(id, second, effect);
    else if (id == X86_INS_MOV && is_based_on(first, X86_REG_RSP))
        note_save(effect, second, first->mem.disp);
    else if (id == X86_INS_LEA && is_based_on(second, X86_REG_RIP))
        effect->target = instruction->address + instruction->size + (uint64_t)second->mem.disp;
    effect->clears_fp = id == X86_INS_XOR && kept_bit(first) == 1 << KEPT_FP && is_register(second, first->reg);
    effect->sets_fp = id == X86_INS_MOV && is_register(first, X86_REG_RBP) && is_register(second, X86_REG_RSP);
}

static bool is_branch(const cs_detail *details)
{
    for (unsigned i = 0; i < details->groups_count; i++)
        if (details->groups[i] == X86_GRP_BRANCH_RELATIVE)
            return true;
    return false;
}

void effects_describe(const cs_insn *instruction, struct effect *effect)
{
    const cs_x86_op *first = &instruction->detail->x86.operands[0];
    const uint64_t target =
        instruction->detail->x86.op_count > 0 && first->type == X86_OP_IMM ? (uint64_t)first->imm : 0;
    switch (instruction->id) {
    case X86_INS_NOP:
        effect->flow = FLOW_PADDING;
        break;
    case X86_INS_INT3:
    case X86_INS_HLT:
    case X86_INS_UD2:
        effect->flow = FLOW_TRAP;
        break;
    case X86_INS_RET:
        effect->flow = FLOW_LEAVE;
        effect->is_return = true;
        break;
    case X86_INS_CALL:
        effect->flow = FLOW_CALL;
        effect->target = target;
        break;
    case X86_INS_JMP:
        effect->flow = is_based_on(first, X86_REG_RIP) ? FLOW_LEAVE : FLOW_COMPUTED_JUMP;
        effect->flow = target ? FLOW_JUMP : effect->flow;
        effect->target = target;
        break;
    case X86_INS_PUSH:
        note_save(effect, first, 0);
        /* fall through */
    case X86_INS_PUSHFQ:
        set_sp(effect, SP_MOVED, -WORD_BYTES);
        break;
    case X86_INS_POP:
        effect->overwrites = kept_bit(first);
        set_sp(effect, is_register(first, X86_REG_RSP) ? SP_UNKNOWN : SP_MOVED, WORD_BYTES);
        break;
    case X86_INS_POPFQ:
        set_sp(effect, SP_MOVED, WORD_BYTES);
        break;
    case X86_INS_LEAVE:
        effect->overwrites = 1 << KEPT_FP;
        set_sp(effect, SP_FROM_FP, WORD_BYTES);
        break;
    case X86_INS_CPUID:
        effect->overwrites = 1 << KEPT_BASE;
        break;
    default:
        if (is_branch(instruction->detail)) {
            effect->flow = FLOW_BRANCH;
            effect->target = target;
        } else {
            describe_plain(instruction, effect);
        }
    }
}
