#include "tests/unit/support.h"

#include "symbolizer/unwind/instructions.h"
#include "symbolizer/unwind/unwind_info.h"
#include "symbolizer/unwind/walker.h"

#define NOT_SAVED INT32_MIN

static void assert_rule(const struct unwind_rule *rule, uint8_t base, int32_t return_offset, int32_t fp_offset)
{
    assert_int_equal(rule->kind, UNWIND_TABLE);
    assert_int_equal(rule->return_address.base, base);
    assert_int_equal(rule->return_address.offset, return_offset);
    assert_int_equal(rule->cfa.offset, return_offset + 8);
    assert_int_equal(rule->fp.kind == PLACE_UNCHANGED ? NOT_SAVED : rule->fp.offset, fp_offset);
}

static void a_prologue_is_undone_as_far_as_it_has_run(void **state)
{
    /* push rbp; push rbx; sub rsp, 40; lea rbp, [rsp + 48] */
    const struct cursor info = BYTES("\x19\x0b\x04\x35\x0b\x03\x06\x42\x02\x30\x01\x50");
    static const struct {
        uint32_t executed;
        uint8_t base;
        int32_t return_offset, fp_offset;
    } steps[] = {{0, REGISTER_SP, 0, NOT_SAVED}, {1, REGISTER_SP, 8, 0},  {2, REGISTER_SP, 16, 8},
                 {6, REGISTER_SP, 56, 48},       {11, REGISTER_FP, 8, 0}, {900, REGISTER_FP, 8, 0}};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct unwind_rule rule;
        assert_int_equal(unwind_info_rule(info, steps[i].executed, &rule), 0);
        assert_rule(&rule, steps[i].base, steps[i].return_offset, steps[i].fp_offset);
    }
}

static void large_frames_and_bad_unwind_data(void **state)
{
    struct unwind_rule rule;
    /* push rbp; sub rsp, 0x10000; lea rbp, [rsp + 0x10000] */
    assert_int_equal(
        unwind_info_rule(BYTES("\x01\x10\x06\xf5\x10\x0b\x00\x10\x00\x00\x08\x01\x00\x20\x01\x50"), 99, &rule), 0);
    assert_rule(&rule, REGISTER_FP, 8, 0);
    assert_int_equal(unwind_info_rule(BYTES("\x03\x00\x00\x00"), 0, &rule), -ENOTSUP);
    assert_int_equal(unwind_info_rule(BYTES("\x01\x00\x02\x00\x01\x50"), 0, &rule), -EBADMSG);
    assert_int_equal(unwind_info_rule(BYTES("\x01\x00\x01\x00\x01\x01"), 9, &rule), -EBADMSG);
    assert_int_equal(unwind_info_rule(BYTES("\x01\x00\x03\x00\x01\x11\xff\xff\xff\xff"), 9, &rule), -EBADMSG);
}

static bool is_epilogue(struct cursor code, struct unwind_rule *ret_rule)
{
    return instructions_epilogue_rule(&(struct code_window){.pc = 0x1080, .after = code}, 0x1000, 0x1100, ret_rule);
}

static void epilogues_are_emulated_and_jumps_inside_are_not(void **state)
{
    struct unwind_rule rule;
    assert_true(is_epilogue(BYTES("\x48\x83\xc4\x28\x5b\x41\x5f\x5d\xc3"), &rule));
    assert_rule(&rule, REGISTER_SP, 64, 56);
    assert_true(is_epilogue(BYTES("\x48\x8d\x65\xf8\x5b\x5d\xff\x25\0\0\0\0"), &rule));
    assert_rule(&rule, REGISTER_FP, 8, 0);
    assert_true(is_epilogue(BYTES("\x48\xff\xe0"), &rule));
    assert_true(is_epilogue(BYTES("\xe9\x00\x10\x00\x00"), &rule));
    assert_rule(&rule, REGISTER_SP, 0, NOT_SAVED);

    assert_false(is_epilogue(BYTES("\xeb\x10"), &rule));
    assert_false(is_epilogue(BYTES("\xff\xe0"), &rule));
    assert_false(is_epilogue(BYTES("\x41\xff\xe0"), &rule));
    assert_false(is_epilogue(BYTES("\x48\x83\xc4\x28\x90"), &rule));
    assert_false(is_epilogue(BYTES("\x5d\xe9\x00"), &rule));
}

static void calls_are_told_from_other_instructions(void **state)
{
    const struct cursor calls[] = {BYTES("\xe8\0\0\0\0"), BYTES("\x41\xff\xd3"),         BYTES("\xff\x15\0\0\0\0"),
                                   BYTES("\xff\x50\x20"), BYTES("\x41\xff\x54\x24\x18"), BYTES("\xff\x94\x24\0\1\0\0")};
    const struct cursor others[] = {BYTES("\xe9\0\0\0\0"), BYTES("\xff\xe0"), BYTES("\xff\x50\x20\x90"),
                                    BYTES("\xff\x50")};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_true(instructions_follow_call(&(struct code_window){.before = calls[i]}));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(instructions_follow_call(&(struct code_window){.before = others[i]}));
}

/* In this program a pc is the number of its site. */
enum {
    PC_ENTRY = 1,
    PC_PLAIN,
    PC_STUB,
    PC_NO_CALL,
    PC_RUNTIME,
    PC_FUNCLET,
    PC_STUCK,
    PC_FIRST_INSTRUCTION,
    PC_COUNT
};
static struct frame frames[PC_COUNT];

static const struct unwind_site *find_site(void *context, uint64_t pc, bool is_interrupted)
{
    struct unwind_site *site = context;
    if (pc == 0 || pc >= PC_COUNT)
        return NULL;
    *site = (struct unwind_site){.frame = &frames[pc == PC_FUNCLET ? PC_PLAIN : pc],
                                 .arrival = pc == PC_NO_CALL ? ARRIVAL_NOT_AFTER_CALL : ARRIVAL_AFTER_CALL,
                                 .is_in_runtime = pc == PC_RUNTIME,
                                 .is_funclet = pc == PC_FUNCLET};
    unwind_rule_return_from(&site->rule, REGISTER_SP, pc == PC_STUCK ? -8 : 0);
    if (pc == PC_ENTRY || pc == PC_STUB)
        site->rule.kind = pc == PC_ENTRY ? UNWIND_ENTRY : UNWIND_STUB;
    if (pc == PC_FIRST_INSTRUCTION && !is_interrupted)
        *site = (struct unwind_site){.frame = &frames[0], .arrival = ARRIVAL_AFTER_CALL};
    return site;
}

/* `words` has the pc and then the stack. The result has a digit for each frame, and `!` if it is truncated. */
static void assert_walk(const char *words, const char *expected)
{
    uint64_t stack[16] = {0};
    for (size_t i = 0; words[i]; i++)
        stack[i] = (uint64_t)words[i] - '0';
    const struct thread_state thread = {.registers = {[REGISTER_PC] = stack[0], [REGISTER_SP] = 0x1008},
                                        .stack = {0x1000, cursor_over(stack, strlen(words) * 8)}};
    struct unwind_site site;
    struct walk walk = {0};
    walker_run(&thread, find_site, &site, &walk);
    AUTO_TEXT struct text found = {0};
    ARRAY_FOREACH(frame, &walk.frames)
        text_printf(&found, "%td", *frame - frames);
    text_add(&found, walk.cut ? "!" : "");
    ARRAY_DONE(&walk.frames);
    assert_string_equal(text_string(&found), expected);
}

static void the_walk_checks_each_step(void **state)
{
    assert_walk("2221", "2221");
    assert_walk("222", "222!");
    assert_walk("2201", "22!");
    assert_walk("2241", "22!");
    assert_walk("7", "7!");
    assert_walk("34021", "321");
    assert_walk("66221", "221");
    assert_walk("2541", "2541");
    assert_walk("2581", "2581");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prologue_is_undone_as_far_as_it_has_run),
        cmocka_unit_test(large_frames_and_bad_unwind_data),
        cmocka_unit_test(epilogues_are_emulated_and_jumps_inside_are_not),
        cmocka_unit_test(calls_are_told_from_other_instructions),
        cmocka_unit_test(the_walk_checks_each_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
