#include "symbolizer/unwind/frame_state.h"

#include <string.h>

#define UNKNOWN FRAME_STATE_UNKNOWN
#define MAX_FRAME_BYTES (1 << 30)

static int32_t move_up(int32_t depth, int32_t amount)
{
    const int64_t moved = (int64_t)depth - amount;
    return depth == UNKNOWN || moved <= -MAX_FRAME_BYTES || moved >= MAX_FRAME_BYTES ? UNKNOWN : (int32_t)moved;
}

void frame_state_apply(struct frame_state *state, const struct effect *effect)
{
    /* The ABI marks the outermost frame by a frame pointer of zero. */
    state->is_outermost |= effect->clears_fp && state->saved[KEPT_FP] == 0;
    const int32_t before = state->depth;
    if (effect->on_sp == SP_MOVED || effect->on_sp == SP_FROM_FP)
        state->depth = move_up(effect->on_sp == SP_MOVED ? state->depth : state->fp_depth, effect->amount);
    else if (effect->on_sp == SP_UNKNOWN)
        state->depth = UNKNOWN;
    if (effect->overwrites & 1 << KEPT_FP)
        state->fp_depth = effect->sets_fp ? move_up(state->depth, effect->amount) : UNKNOWN;

    for (enum kept_register kept = 0; kept < KEPT_COUNT; kept++) {
        int32_t *saved = &state->saved[kept];
        const int32_t slot = move_up(state->depth, effect->saved_at[kept]);
        const bool has_passed_slot =
            *saved > 0 && state->depth != UNKNOWN && state->depth < *saved && (before == UNKNOWN || before >= *saved);
        if (*saved == 0 && effect->saves & 1 << kept && slot > 0)
            *saved = slot;
        else if (*saved == 0 && effect->overwrites & 1 << kept)
            *saved = UNKNOWN;
        else if (has_passed_slot) /* so it has been restored */
            *saved = 0;
    }
}

bool frame_state_agrees(const struct frame_state *left, const struct frame_state *right)
{
    return left->is_outermost || right->is_outermost || left->depth == right->depth ||
           (left->fp_depth != UNKNOWN && left->fp_depth == right->fp_depth);
}

static bool join_number(int32_t *number, int32_t other)
{
    const bool changes = *number != other && *number != UNKNOWN;
    *number = changes ? UNKNOWN : *number;
    return changes;
}

bool frame_state_join(struct frame_state *state, const struct frame_state *other)
{
    if (state->is_outermost || other->is_outermost)
        return false;
    bool has_changed = join_number(&state->depth, other->depth);
    has_changed |= join_number(&state->fp_depth, other->fp_depth);
    for (enum kept_register kept = 0; kept < KEPT_COUNT; kept++)
        has_changed |= join_number(&state->saved[kept], other->saved[kept]);
    return has_changed;
}

bool frame_state_equals(const struct frame_state *left, const struct frame_state *right)
{
    return left->depth == right->depth && left->fp_depth == right->fp_depth &&
           left->is_outermost == right->is_outermost && memcmp(left->saved, right->saved, sizeof(left->saved)) == 0;
}

/* `cfa_depth` is negative where a call pushes its return address. */
static struct unwind_place place_of(int32_t saved, int32_t cfa_depth)
{
    if (saved == 0 || saved == UNKNOWN)
        return (struct unwind_place){.kind = saved == 0 ? PLACE_UNCHANGED : PLACE_LOST};
    return unwind_saved_at(REGISTER_CFA, cfa_depth - saved);
}

bool frame_state_rule(const struct frame_state *state, struct unwind_rule *ret_rule)
{
    if (state->is_outermost) {
        *ret_rule = (struct unwind_rule){.kind = UNWIND_ENTRY};
        return true;
    }
    const int32_t cfa_depth = ARCHITECTURE_LINK_REGISTER ? 0 : -8;
    /* Where the stack pointer may be only a bound, the frame pointer is the surer base. */
    const bool uses_fp = state->depth == UNKNOWN || (ARCHITECTURE_LINK_REGISTER && state->fp_depth != UNKNOWN);
    const int32_t depth = uses_fp ? state->fp_depth : state->depth;
    struct unwind_rule rule = unwind_rule_of_call(0);
    rule.cfa =
        (struct unwind_place){depth - (depth < 0 ? 0 : cfa_depth), PLACE_VALUE, uses_fp ? REGISTER_FP : REGISTER_SP};
    rule.fp = place_of(state->saved[KEPT_FP], cfa_depth);
    rule.base = place_of(state->saved[KEPT_BASE], cfa_depth);
    if (!ARCHITECTURE_LINK_REGISTER)
        rule.return_address = unwind_saved_at(REGISTER_CFA, cfa_depth);
    else if (state->saved[KEPT_LINK] != 0)
        rule.return_address = place_of(state->saved[KEPT_LINK], cfa_depth);
    if (depth < 0 || rule.return_address.kind == PLACE_LOST)
        return false;
    *ret_rule = rule;
    return true;
}
