#include "symbolizer/unwind/walker.h"

#define WORD_BYTES 8
#define BIT(number) ((uint64_t)1 << (number))
#define ALL_REGISTERS (BIT(REGISTER_COUNT) - 1)

struct walker {
    const struct thread_state *thread;
    site_finder_fn *find_site;
    void *context;
    uint64_t registers[REGISTER_COUNT + 1]; /* the last is the frame address of the step under way */
    uint64_t known;                         /* a bit per register */
    bool is_interrupted;
    bool is_inexact;
    bool is_sp_a_bound;
    struct unwind_site site;
};

/* This and its callers run several times for each frame. */
static inline bool read_copy(const struct stack_copy *copy, uint64_t address, uint64_t *ret_word)
{
    const uint64_t offset = address - copy->start;
    if (offset >= copy->bytes.left || copy->bytes.left - offset < WORD_BYTES)
        return false;
    memcpy(ret_word, copy->bytes.at + offset, WORD_BYTES);
    return true;
}

static inline bool read_stack(const struct walker *walker, uint64_t address, uint64_t *ret_word)
{
    return read_copy(&walker->thread->stack, address, ret_word) ||
           read_copy(&walker->thread->signal_stack, address, ret_word);
}

static bool is_known(const struct walker *walker, unsigned number)
{
    return walker->known & BIT(number);
}

static inline bool read_place(const struct walker *walker, struct unwind_place place, uint64_t extra,
                              uint64_t *ret_value)
{
    if (place.kind == PLACE_LOST || !is_known(walker, place.base))
        return false;
    *ret_value = walker->registers[place.base] + extra + (uint64_t)(int64_t)place.offset;
    return place.kind == PLACE_VALUE || read_stack(walker, *ret_value, ret_value);
}

/* The bit of the register if the caller's value is known, else 0. */
static inline uint64_t restore(const struct walker *walker, unsigned number, struct unwind_place place,
                               uint64_t *ret_value)
{
    *ret_value = walker->registers[number];
    const bool found =
        place.kind == PLACE_UNCHANGED ? is_known(walker, number) : read_place(walker, place, 0, ret_value);
    return found ? BIT(number) : 0;
}

static bool enter(struct walker *walker, const struct unwind_site *site, bool is_interrupted)
{
    if (!site)
        return false;
    walker->site = *site;
    walker->is_interrupted = is_interrupted;
    return true;
}

static bool enter_caller(struct walker *walker, uint64_t return_address, bool is_from_table)
{
    if (is_from_table && walker->site.rule.resumes_caller)
        return enter(walker, walker->find_site(walker->context, return_address, true), true);
    const struct unwind_site *found = walker->find_site(walker->context, return_address, false);
    const bool is_caller = found && (found->arrival != ARRIVAL_NOT_AFTER_CALL || found->rule.kind == UNWIND_SIGNAL);
    if (is_caller && is_from_table && found->rule.kind == UNWIND_TABLE)
        return enter(walker, found, false);
    const struct unwind_site caller = is_caller ? *found : (struct unwind_site){.rule.kind = UNWIND_NO_TABLE};

    /* To throw for a null reference, the runtime builds a frame whose return address is the faulting instruction. If
     * that is the first of its method, the bytes before it are no code, though they may look like a call. */
    if (caller.rule.kind == UNWIND_NO_TABLE && is_from_table && walker->site.is_in_runtime && !walker->is_interrupted) {
        found = walker->find_site(walker->context, return_address, true);
        if (found && (!is_caller || found->rule.kind == UNWIND_TABLE))
            return enter(walker, found, true);
    }
    walker->is_inexact |= is_caller && caller.arrival == ARRIVAL_UNKNOWN && !is_from_table;
    return is_caller && enter(walker, &caller, false);
}

static bool find_frame_address(const struct walker *walker, const struct unwind_rule *rule, uint64_t *ret_cfa)
{
    /* With the stack pointer unknown, the frame is found from its frame record, at which the frame pointer is. */
    if (walker->is_sp_a_bound && rule->cfa.base == REGISTER_SP) {
        *ret_cfa = walker->registers[REGISTER_FP] - (uint64_t)(int64_t)rule->fp.offset;
        return is_known(walker, REGISTER_FP) && rule->fp.kind == PLACE_MEMORY && rule->fp.base == REGISTER_CFA;
    }
    if ((rule->cfa_scale && !is_known(walker, rule->cfa_index)) ||
        !read_place(walker, rule->cfa, walker->registers[rule->cfa_index] * rule->cfa_scale, ret_cfa))
        return false;
    *ret_cfa += (uint64_t)(int64_t)rule->cfa_addend;
    return true;
}

/* On failure the walker is as it was, so that another rule can be tried. */
static bool step_by_rule(struct walker *walker, const struct unwind_rule *rule, bool is_from_table)
{
    uint64_t cfa;
    walker->known &= ALL_REGISTERS;
    if (!find_frame_address(walker, rule, &cfa))
        return false;
    /* Only a function that holds its return address in a register, as vfork does, has nothing on the stack. */
    const uint64_t least_growth = rule->return_address.kind == PLACE_VALUE && walker->is_interrupted ? 0 : WORD_BYTES;
    if (cfa < walker->registers[REGISTER_SP] + least_growth)
        return false;
    walker->registers[REGISTER_CFA] = cfa;
    walker->known |= BIT(REGISTER_CFA);

    const bool is_cfa_a_bound = rule->is_cfa_a_bound; /* entering the caller replaces the rule */
    uint64_t return_address;
    uint64_t fp;
    uint64_t base;
    const uint64_t restored =
        restore(walker, REGISTER_FP, rule->fp, &fp) | restore(walker, REGISTER_BASE, rule->base, &base);
    if (!read_place(walker, rule->return_address, 0, &return_address) ||
        !enter_caller(walker, return_address, is_from_table))
        return false;
    walker->is_sp_a_bound = is_cfa_a_bound;
    walker->registers[REGISTER_SP] = cfa;
    walker->registers[REGISTER_FP] = fp;
    walker->registers[REGISTER_BASE] = base;
    walker->known = restored | BIT(REGISTER_SP);
    return true;
}

static bool step_from_stub(struct walker *walker, int32_t max_pushes)
{
    for (int32_t pushes = 0; pushes <= max_pushes; pushes++) {
        const struct unwind_rule rule = unwind_rule_of_call(pushes);
        if (step_by_rule(walker, &rule, false))
            return true;
    }
    return false;
}

static bool step_by_frame_pointer(struct walker *walker)
{
    const struct unwind_rule rule = unwind_rule_of_frame_pointer();
    return step_by_rule(walker, &rule, false);
}

static bool step_from_signal(struct walker *walker)
{
    const uint64_t sp = walker->registers[REGISTER_SP];
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        if (walker->is_sp_a_bound ||
            !read_stack(walker, sp + architecture_signal_offset(number), &walker->registers[number]))
            return false;
    walker->known = ALL_REGISTERS;
    return enter(walker, walker->find_site(walker->context, walker->registers[REGISTER_PC], true), true);
}

static bool step(struct walker *walker)
{
    const struct unwind_rule *rule = &walker->site.rule;
    switch (rule->kind) {
    case UNWIND_TABLE:
        if (step_by_rule(walker, rule, true))
            return true;
        /* Stubs jump to some of the runtime's assembly helpers with words pushed that their CFI does not mention. */
        return walker->is_interrupted && walker->site.is_in_runtime && rule->cfa.base == REGISTER_SP &&
               rule->cfa.offset == WORD_BYTES && step_from_stub(walker, STUB_MAX_PUSHES);
    case UNWIND_STUB:
        return step_from_stub(walker, STUB_MAX_PUSHES);
    case UNWIND_SIGNAL:
        return step_from_signal(walker);
    default:
        walker->is_inexact = true;
        /* A link register still holds a return address once the call has returned, so it proves nothing. */
        return (walker->is_interrupted && !ARCHITECTURE_LINK_REGISTER && step_from_stub(walker, 0)) ||
               step_by_frame_pointer(walker);
    }
}

static bool is_at_entry(const struct walker *walker)
{
    /* The dynamic loader's first function has no table. It runs with the stack as the kernel made it. */
    const uint64_t below_first_sp = walker->thread->first_sp - walker->registers[REGISTER_SP];
    return walker->site.rule.kind == UNWIND_ENTRY ||
           (walker->site.follows_clone && walker->registers[REGISTER_RESULT] == 0) ||
           (walker->site.rule.kind == UNWIND_NO_TABLE && below_first_sp <= WORD_BYTES);
}

static enum walk_cut explain_failed_step(const struct walker *walker)
{
    const struct thread_state *thread = walker->thread;
    /* Where a call pushes nothing, the entry point can jump to a function, as musl's does. Its frame is the first. */
    if (ARCHITECTURE_LINK_REGISTER && thread->first_sp && walker->registers[REGISTER_CFA] == thread->first_sp)
        return CUT_NONE;
    if (walker->site.rule.kind == UNWIND_NO_TABLE)
        return CUT_NO_TABLE;
    const bool has_left_copy = walker->registers[REGISTER_CFA] >= thread->stack.start + thread->stack.bytes.left;
    return thread->is_stack_cut && has_left_copy ? CUT_TOO_LARGE : CUT_NO_CALLER;
}

const char *walk_cut_reason(enum walk_cut cut)
{
    static const char *const reasons[CUT_COUNT] = {
        [CUT_TOO_LARGE] = "stack too large",    [CUT_NO_TABLE] = "no unwind table",
        [CUT_NO_CALLER] = "no valid caller",    [CUT_UNKNOWN_CODE] = "unknown code",
        [CUT_NO_PROCESS] = "process had gone",  [CUT_BY_RUNTIME] = "runtime's limit of frames",
        [CUT_NO_FRAMES] = "no frames reported", [CUT_BY_BUDGET] = "dnprof's memory budget",
    };
    return reasons[cut];
}

/* Apart, so that a frame without inlined methods pays nothing for it. */
__attribute__((noinline)) static int add_with_inlined(struct walk *walk, const struct unwind_site *site,
                                                      const struct frame *callee)
{
    const struct frame_list *list = site->inlining->find_frames(site->inlining, callee);
    if (!list)
        return ARRAY_PUSH(&walk->frames, site->frame);
    for (size_t i = 0; i < list->count; i++)
        if (ARRAY_PUSH(&walk->frames, list->frames[i]) < 0)
            return -ENOMEM;
    return 0;
}

int walk_add(struct walk *walk, const struct unwind_site *site, struct walk_callee *callee)
{
    /* A method calls its own finally block, and a thunk its method. To a reader that is one frame, not a recursion. */
    const bool is_shown = site->frame != callee->funclet_of && !site->is_hidden &&
                          !(site->is_thunk && site->method_key == callee->method_key);
    walk->frames.count -= site->hides_generated && callee->is_generated;
    const struct frame *called = callee->method;
    *callee = (struct walk_callee){site->is_method ? site->frame : NULL, site->is_funclet ? site->frame : NULL,
                                   site->method_key, site->is_generated && is_shown};
    walk->is_inexact |= site->is_guess;
    if (is_shown && site->inlining)
        return add_with_inlined(walk, site, called);
    return is_shown ? ARRAY_PUSH(&walk->frames, site->line_frame ? site->line_frame : site->frame) : 0;
}

/* A frame that is left out counts as part of the one before it. */
static int note_bottom(struct walk *walk, uint64_t sp)
{
    while (walk->bottoms.count < walk->frames.count)
        if (ARRAY_PUSH(&walk->bottoms, sp) < 0)
            return -ENOMEM;
    return 0;
}

void walker_run(const struct thread_state *thread, site_finder_fn *find_site, void *context, struct walk *walk)
{
    struct walker walker = {.thread = thread, .find_site = find_site, .context = context, .known = ALL_REGISTERS};
    memcpy(walker.registers, thread->registers, sizeof(thread->registers));
    walk->frames.count = walk->bottoms.count = 0;
    walk->is_inexact = false;

    struct walk_callee callee = {0};
    bool has_frame = enter(&walker, find_site(context, thread->registers[REGISTER_PC], true), true);
    walk->cut = has_frame ? CUT_TOO_LARGE : CUT_UNKNOWN_CODE;
    for (unsigned depth = 0; has_frame && depth < WALK_MAX_DEPTH; depth++) {
        if (walk_add(walk, &walker.site, &callee) < 0 ||
            (walk->keeps_bottoms && note_bottom(walk, walker.registers[REGISTER_SP]) < 0))
            break;
        if (is_at_entry(&walker)) {
            walk->cut = CUT_NONE;
            break;
        }
        has_frame = step(&walker);
        if (!has_frame)
            walk->cut = explain_failed_step(&walker);
    }
    walk->is_inexact |= walker.is_inexact;
}
