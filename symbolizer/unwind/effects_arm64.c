#include "symbolizer/unwind/effects.h"

#include <string.h>

#define WORD_BYTES 8
/* ldp x1, x0, [sp], #16: a new thread of musl's takes its function and its argument. It does not clear x29. */
#define START_OF_THREAD "\xe1\x03\xc1\xa8"

/* Instructions that Capstone does not know, such as the newer atomics, leave the stack alone. */
const struct effects_machine effects_machine = {CS_ARCH_ARM64, CS_MODE_ARM, {.length = 4, .flow = FLOW_NEXT}};

static bool is_register(const cs_arm64_op *operand, arm64_reg wanted)
{
    return operand->type == ARM64_OP_REG && operand->reg == wanted;
}

/* KEPT_COUNT if the operand is no part of a kept register. */
static enum kept_register find_kept(const cs_arm64_op *operand)
{
    if (is_register(operand, ARM64_REG_X29) || is_register(operand, ARM64_REG_W29))
        return KEPT_FP;
    if (is_register(operand, ARM64_REG_X19) || is_register(operand, ARM64_REG_W19))
        return KEPT_BASE;
    return is_register(operand, ARM64_REG_X30) || is_register(operand, ARM64_REG_W30) ? KEPT_LINK : KEPT_COUNT;
}

static void note_overwritten(const cs_arm64_op *operand, struct effect *effect)
{
    if (find_kept(operand) != KEPT_COUNT)
        effect->overwrites |= (uint8_t)(1 << find_kept(operand));
}

/* `count` registers come before the memory operand, and an amount that is added afterwards may follow it. */
static void describe_transfer(const cs_arm64 *details, unsigned count, bool is_store, struct effect *effect)
{
    const cs_arm64_op *memory = &details->operands[count];
    for (unsigned i = 0; i < count && !is_store; i++)
        note_overwritten(&details->operands[i], effect);
    if (memory->mem.base != ARM64_REG_SP || memory->mem.index != ARM64_REG_INVALID)
        return;
    const bool adds_afterwards = details->op_count > count + 1;
    if (details->writeback) {
        effect->on_sp = SP_MOVED;
        effect->amount = adds_afterwards ? (int32_t)memory[1].imm : memory->mem.disp;
    }
    for (unsigned i = 0; i < count && is_store && !adds_afterwards; i++) {
        const enum kept_register kept = find_kept(&details->operands[i]);
        if (kept != KEPT_COUNT) {
            effect->saves |= (uint8_t)(1 << kept);
            effect->saved_at[kept] = (int16_t)((details->writeback ? 0 : memory->mem.disp) + WORD_BYTES * (int)i);
        }
    }
}

static void describe_computation(const cs_insn *instruction, struct effect *effect)
{
    const cs_arm64 *details = &instruction->detail->arm64;
    const cs_arm64_op *result = &details->operands[0];
    const cs_arm64_op *source = &details->operands[1];
    const cs_arm64_op *constant = &details->operands[2];
    const unsigned id = instruction->id;
    const bool adds_constant = (id == ARM64_INS_ADD || id == ARM64_INS_SUB) && constant->type == ARM64_OP_IMM;
    const bool is_simple = adds_constant || id == ARM64_INS_MOV;
    note_overwritten(result, effect);
    if (adds_constant)
        effect->amount = (int32_t)(constant->imm << constant->shift.value) * (id == ARM64_INS_ADD ? 1 : -1);
    if (is_register(result, ARM64_REG_SP)) {
        effect->on_sp = is_simple && is_register(source, ARM64_REG_X29) ? SP_FROM_FP : SP_UNKNOWN;
        effect->on_sp = is_simple && is_register(source, ARM64_REG_SP) ? SP_MOVED : effect->on_sp;
    }
    if (is_simple && is_register(result, ARM64_REG_X29)) {
        effect->sets_fp = is_register(source, ARM64_REG_SP);
        effect->clears_fp = is_register(source, ARM64_REG_XZR) || (source->type == ARM64_OP_IMM && source->imm == 0);
    }
}

static void describe_plain(const cs_insn *instruction, struct effect *effect)
{
    const cs_arm64 *details = &instruction->detail->arm64;
    unsigned count = 0;
    while (count < details->op_count && details->operands[count].type != ARM64_OP_MEM)
        count++;
    const char *name = instruction->mnemonic;
    if (count < details->op_count)
        describe_transfer(details, count, name[0] == 's', effect);
    else if (count >= 2 && !details->update_flags)
        describe_computation(instruction, effect);
    else if (count >= 3 && strncmp(name, "ccm", 3) != 0) /* it sets the flags too, and is no mere comparison */
        note_overwritten(&details->operands[0], effect);
}

void effects_describe(const cs_insn *instruction, struct effect *effect)
{
    const cs_arm64 *details = &instruction->detail->arm64;
    const cs_arm64_op *last = &details->operands[details->op_count > 0 ? details->op_count - 1 : 0];
    const uint64_t target = last->type == ARM64_OP_IMM ? (uint64_t)last->imm : 0;
    switch (instruction->id) {
    case ARM64_INS_NOP:
        effect->flow = FLOW_PADDING;
        break;
    case ARM64_INS_BRK:
    case ARM64_INS_HLT:
        effect->flow = FLOW_TRAP;
        break;
    case ARM64_INS_RET:
        effect->flow = FLOW_LEAVE;
        effect->is_return = true;
        break;
    case ARM64_INS_BL:
    case ARM64_INS_BLR:
        *effect = (struct effect){target, .length = effect->length, .flow = FLOW_CALL, .overwrites = 1 << KEPT_LINK};
        break;
    case ARM64_INS_BR:
        effect->flow = FLOW_COMPUTED_JUMP;
        break;
    case ARM64_INS_B:
        effect->flow = details->cc == ARM64_CC_INVALID || details->cc == ARM64_CC_AL ? FLOW_JUMP : FLOW_BRANCH;
        effect->target = target;
        break;
    case ARM64_INS_CBZ:
    case ARM64_INS_CBNZ:
    case ARM64_INS_TBZ:
    case ARM64_INS_TBNZ:
        effect->flow = FLOW_BRANCH;
        effect->target = target;
        break;
    default:
        describe_plain(instruction, effect);
        effect->clears_fp |= memcmp(instruction->bytes, START_OF_THREAD, strlen(START_OF_THREAD)) == 0;
    }
}
