#include "symbolizer/unwind/code_rules.h"

#include "base/hash_map.h"
#include "symbolizer/unwind/decoder.h"

#define NO_INDEX UINT32_MAX
#define MAX_VISITS_PER_INSTRUCTION 16

struct instruction {
    struct effect effect;
    struct frame_state state; /* before it runs */
    uint32_t offset;
    uint32_t attempt;      /* that has reached it, or 0 */
    uint32_t last_reached; /* the index of the last instruction that the same attempt has reached */
    bool is_start;         /* of a function, for certain */
    bool is_pointed_at;    /* so it starts a function, or is a label */
};

struct analysis {
    const struct code_stretch *stretch;
    struct allowance *allowance;
    uint64_t taken_bytes;
    ARRAY(struct instruction) instructions;
    struct hash_map never_return; /* by the addresses of functions */
    size_t visits_left;

    /* Of the attempt that is under way. */
    uint32_t attempt;
    ARRAY(uint32_t) reached;
    ARRAY(uint32_t) pending;
    ARRAY(uint32_t) calls; /* whose return is yet to be followed */
    bool has_failed, has_proof;
};

static void analysis_done(struct analysis *analysis)
{
    allowance_give_back(analysis->allowance, analysis->taken_bytes);
    ARRAY_DONE(&analysis->instructions);
    hash_map_done(&analysis->never_return);
    ARRAY_DONE(&analysis->reached);
    ARRAY_DONE(&analysis->pending);
    ARRAY_DONE(&analysis->calls);
}

static int decode(struct analysis *analysis)
{
    AUTO(decoder_free_pointer) struct decoder *decoder = NULL;
    int result = decoder_new(&decoder);
    struct cursor code = analysis->stretch->code;
    struct instruction next = {0};
    while (result == 0 && decoder_next(decoder, &code, analysis->stretch->address + next.offset, &next.effect)) {
        if (!allowance_take(analysis->allowance, sizeof(next)))
            return -EFBIG;
        analysis->taken_bytes += sizeof(next);
        result = ARRAY_PUSH(&analysis->instructions, next);
        next.offset += next.effect.length;
    }
    return result;
}

/* NO_INDEX unless an instruction of the stretch starts there. */
static uint32_t index_at(const struct analysis *analysis, uint64_t address)
{
    const uint64_t offset = address - analysis->stretch->address;
    size_t high = offset < analysis->stretch->code.left ? analysis->instructions.count : 0;
    for (size_t low = 0; low < high;) {
        const size_t middle = (low + high) / 2;
        if (analysis->instructions.items[middle].offset == offset)
            return (uint32_t)middle;
        if (analysis->instructions.items[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return NO_INDEX;
}

static uint32_t skip_padding(const struct analysis *analysis, uint32_t index)
{
    const uint32_t limit = (uint32_t)MIN(index + 64, analysis->instructions.count);
    while (index < limit && analysis->instructions.items[index].effect.flow == FLOW_PADDING &&
           !analysis->instructions.items[index].is_start)
        index++;
    return index < analysis->instructions.count ? index : NO_INDEX;
}

static int find_starts(struct analysis *analysis)
{
    struct instruction *all = analysis->instructions.items;
    for (size_t i = 0; i < analysis->stretch->start_count; i++) {
        const uint32_t index = index_at(analysis, analysis->stretch->starts[i]);
        if (index != NO_INDEX)
            all[index].is_start = true;
    }
    ARRAY_FOREACH(instruction, &analysis->instructions) {
        const enum effect_flow flow = instruction->effect.flow;
        const uint32_t index =
            flow == FLOW_CALL || flow == FLOW_NEXT ? index_at(analysis, instruction->effect.target) : NO_INDEX;
        if (index != NO_INDEX)
            *(flow == FLOW_CALL ? &all[index].is_start : &all[index].is_pointed_at) = true;
    }
    /* A call that is the last thing in a function shows that its callee never returns. */
    for (uint32_t i = 0; i < analysis->instructions.count; i++) {
        const uint32_t next = all[i].effect.flow == FLOW_CALL ? skip_padding(analysis, i + 1) : NO_INDEX;
        if (next != NO_INDEX && all[next].is_start && all[i].effect.target &&
            hash_map_set_number(&analysis->never_return, all[i].effect.target, 1) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void reach(struct analysis *analysis, uint32_t index, const struct frame_state *state)
{
    struct instruction *instruction = &analysis->instructions.items[index];
    bool is_new = !instruction->attempt;
    if (is_new) {
        instruction->attempt = analysis->attempt;
        instruction->state = *state;
        analysis->has_failed |= ARRAY_PUSH(&analysis->reached, index) < 0;
    } else if (!frame_state_agrees(&instruction->state, state)) {
        analysis->has_failed = true;
    } else if (instruction->attempt == analysis->attempt) {
        is_new = frame_state_join(&instruction->state, state);
    } else {
        analysis->has_proof |= state->depth != FRAME_STATE_UNKNOWN || state->fp_depth != FRAME_STATE_UNKNOWN;
    }
    analysis->has_failed |= is_new && ARRAY_PUSH(&analysis->pending, index) < 0;
}

/* By a jump, or by running on. To go to another function with the frame taken down is a tail call. */
static void go_to(struct analysis *analysis, uint32_t index, const struct frame_state *state)
{
    if (index != NO_INDEX && (!analysis->instructions.items[index].is_start || state->depth != 0))
        reach(analysis, index, state);
}

static void jump(struct analysis *analysis, uint64_t target, const struct frame_state *state)
{
    const uint32_t index = index_at(analysis, target);
    analysis->has_proof |= state->depth == 0 && index != NO_INDEX && analysis->instructions.items[index].is_start;
    go_to(analysis, index, state);
}

static void visit(struct analysis *analysis, uint32_t index)
{
    const struct instruction *instruction = &analysis->instructions.items[index];
    const enum effect_flow flow = instruction->effect.flow;
    struct frame_state state = instruction->state;
    frame_state_apply(&state, &instruction->effect);
    const uint32_t next = index + 1 < analysis->instructions.count ? index + 1 : NO_INDEX;
    if (flow == FLOW_CALL)
        analysis->has_failed |= ARRAY_PUSH(&analysis->calls, index) < 0;
    if (flow == FLOW_JUMP || flow == FLOW_BRANCH)
        jump(analysis, instruction->effect.target, &state);
    if (flow == FLOW_NEXT || flow == FLOW_PADDING || flow == FLOW_BRANCH)
        go_to(analysis, next, &state);
    if (flow == FLOW_LEAVE && state.depth != FRAME_STATE_UNKNOWN && !state.is_outermost) {
        analysis->has_proof |= state.depth == 0;
        analysis->has_failed |= state.depth != 0 && instruction->effect.is_return;
    }
}

/* The callee may never return, so what follows is believed only if nothing says otherwise. */
static void return_from_call(struct analysis *analysis, uint32_t index)
{
    const struct instruction *call = &analysis->instructions.items[index];
    const uint32_t next = skip_padding(analysis, index + 1);
    if (next == NO_INDEX || hash_map_number(&analysis->never_return, call->effect.target))
        return;
    struct frame_state state = call->state;
    frame_state_apply(&state, &call->effect);
    const struct instruction *following = &analysis->instructions.items[next];
    if (!following->is_start && !following->is_pointed_at &&
        (!following->attempt || frame_state_agrees(&following->state, &state)))
        reach(analysis, index + 1, &state);
}

/* Follows every path from an instruction. Nothing is kept unless they agree. */
static bool attempt(struct analysis *analysis, uint32_t index, struct frame_state state, bool needs_proof)
{
    analysis->attempt++;
    analysis->reached.count = analysis->pending.count = analysis->calls.count = 0;
    analysis->has_failed = analysis->has_proof = false;
    reach(analysis, index, &state);
    for (size_t calls_done = 0; !analysis->has_failed;) {
        if (analysis->visits_left == 0) {
            analysis->has_failed = true;
        } else if (analysis->pending.count > 0) {
            analysis->visits_left--;
            visit(analysis, analysis->pending.items[--analysis->pending.count]);
        } else if (calls_done < analysis->calls.count) {
            return_from_call(analysis, analysis->calls.items[calls_done++]);
        } else {
            break;
        }
    }
    const bool is_kept = !analysis->has_failed && (analysis->has_proof || !needs_proof);
    uint32_t last = 0;
    ARRAY_FOREACH(reached, &analysis->reached)
        last = MAX(last, *reached);
    ARRAY_FOREACH(reached, &analysis->reached) {
        analysis->instructions.items[*reached].attempt = is_kept ? analysis->attempt : 0;
        analysis->instructions.items[*reached].last_reached = last;
    }
    return is_kept;
}

static bool opens_frame(const struct instruction *instruction)
{
    return instruction->effect.saves && instruction->effect.on_sp == SP_MOVED;
}

static bool is_reached_call(const struct instruction *instruction)
{
    return instruction && instruction->effect.flow == FLOW_CALL && instruction->attempt;
}

/* Tries code that no path has reached as what follows a call, as a case of a switch, and as a function that is called
 * from elsewhere. Gives whether it is the last. `previous` and `last_switch` may be NULL. */
static bool try_unreached(struct analysis *analysis, uint32_t index, const struct instruction *previous,
                          const struct instruction *last_switch)
{
    const struct instruction *instruction = &analysis->instructions.items[index];
    if (is_reached_call(previous) && attempt(analysis, index, previous->state, true))
        return false;
    /* A case may only lead to the next computed jump. Then its place must do for a proof: between the parts of its
     * function, or right behind such a jump. */
    const bool looks_like_start = opens_frame(instruction) || (instruction->is_pointed_at && !last_switch);
    const bool follows_switch = last_switch && last_switch == previous && last_switch->state.depth != 0;
    if (last_switch && attempt(analysis, index, last_switch->state,
                               index > last_switch->last_reached && (!follows_switch || looks_like_start)))
        return false;
    return attempt(analysis, index, frame_state_at_entry(), !looks_like_start);
}

static void follow_the_rest(struct analysis *analysis)
{
    const struct instruction *last_switch = NULL;
    const struct instruction *previous = NULL;
    for (uint32_t i = 0; i < analysis->instructions.count; i++) {
        const struct instruction *instruction = &analysis->instructions.items[i];
        const enum effect_flow flow = instruction->effect.flow;
        if (flow == FLOW_PADDING)
            continue;
        const enum effect_flow before = previous ? previous->effect.flow : FLOW_TRAP;
        /* Else it is the middle of some code that has been given up. */
        const bool may_begin = before != FLOW_NEXT && before != FLOW_BRANCH &&
                               (before != FLOW_CALL || is_reached_call(previous) || instruction->is_pointed_at);
        if (instruction->is_start || (!instruction->attempt && flow != FLOW_TRAP && may_begin &&
                                      try_unreached(analysis, i, previous, last_switch)))
            last_switch = NULL;
        if (flow == FLOW_COMPUTED_JUMP && instruction->attempt && (!last_switch || instruction->state.depth != 0))
            last_switch = instruction;
        previous = instruction;
    }
}

static void follow_all(struct analysis *analysis)
{
    analysis->visits_left = MAX_VISITS_PER_INSTRUCTION * analysis->instructions.count;
    const uint32_t entry = index_at(analysis, analysis->stretch->entry_point);
    struct frame_state outermost = frame_state_at_entry();
    outermost.is_outermost = true;
    for (uint32_t i = 0; i < analysis->instructions.count; i++)
        if (analysis->instructions.items[i].is_start && i != entry && !analysis->instructions.items[i].attempt)
            (void)attempt(analysis, i, frame_state_at_entry(), false);
    if (entry != NO_INDEX && !analysis->instructions.items[entry].attempt)
        (void)attempt(analysis, entry, outermost, false);
    follow_the_rest(analysis);
}

static int list_runs(const struct analysis *analysis, struct code_rules *rules)
{
    ARRAY_FOREACH(instruction, &analysis->instructions) {
        const struct code_run run = {instruction->offset, instruction->attempt != 0, instruction->state};
        const struct code_run *last = rules->runs.count > 0 ? &rules->runs.items[rules->runs.count - 1] : NULL;
        const bool goes_on =
            last && last->is_known == run.is_known && (!run.is_known || frame_state_equals(&last->state, &run.state));
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it does not see that reserving sets the items
        if (!goes_on && ARRAY_PUSH(&rules->runs, run) < 0)
            return -ENOMEM;
    }
    return 0;
}

int code_rules_derive(const struct code_stretch *stretch, struct allowance *allowance, struct code_rules *ret_rules)
{
    *ret_rules = (struct code_rules){.start = stretch->address, .end = stretch->address + stretch->code.left};
    if (stretch->code.left > CODE_RULES_MAX_BYTES)
        return -EFBIG;
    AUTO(analysis_done) struct analysis analysis = {stretch, .allowance = allowance};
    int result = decode(&analysis);
    if (result < 0 || !analysis.instructions.items)
        return result;
    result = find_starts(&analysis);
    if (result == 0) {
        follow_all(&analysis);
        result = list_runs(&analysis, ret_rules);
    }
    if (result == 0 && !allowance_take(allowance, ret_rules->runs.capacity * sizeof(struct code_run)))
        result = -EFBIG;
    if (result < 0)
        code_rules_done(ret_rules);
    return result;
}

bool code_rules_find(const struct code_rules *rules, uint64_t address, struct unwind_rule *ret_rule)
{
    size_t low = 0;
    for (size_t high = address >= rules->start && address < rules->end ? rules->runs.count : 0; low < high;) {
        const size_t middle = (low + high) / 2;
        if (rules->runs.items[middle].offset <= address - rules->start)
            low = middle + 1;
        else
            high = middle;
    }
    const struct code_run *run = low > 0 ? &rules->runs.items[low - 1] : NULL;
    return run && run->is_known && frame_state_rule(&run->state, ret_rule);
}

void code_rules_done(struct code_rules *rules)
{
    ARRAY_DONE(&rules->runs);
}
