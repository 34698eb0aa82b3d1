/* Rules that are derived from instructions, judged by the tables that the compiler has written for the same code. */
#include "tests/unit/support.h"

#include <stdio.h>

#include "symbolizer/native/native_image.h"
#include "symbolizer/unwind/decoder.h"
#include "symbolizer/unwind/stub_code.h"

struct verdicts {
    size_t right, wrong, missing;
};

static bool saves_alike(struct unwind_place derived, struct unwind_place written)
{
    /* A table need not mention that a register has been restored. */
    return derived.kind != PLACE_MEMORY || written.kind != PLACE_MEMORY || derived.offset == written.offset;
}

static bool agrees(const struct frame_state *state, const struct unwind_rule *derived,
                   const struct unwind_rule *written)
{
    const int32_t depth = written->cfa.base == REGISTER_FP ? state->fp_depth : state->depth;
    return depth + 8LL == written->cfa.offset && saves_alike(derived->fp, written->fp) &&
           saves_alike(derived->base, written->base);
}

static void judge(struct native_image *image, const struct code_rules *rules, const struct code_run *run,
                  uint64_t address, struct verdicts *verdicts)
{
    struct unwind_rule written;
    struct unwind_rule derived;
    if (native_image_rule(image, address, &written) < 0 || written.kind != UNWIND_TABLE ||
        written.cfa.kind != PLACE_VALUE || (written.cfa.base != REGISTER_SP && written.cfa.base != REGISTER_FP))
        return;
    if (!code_rules_find(rules, address, &derived))
        verdicts->missing++;
    else if (agrees(&run->state, &derived, &written))
        verdicts->right++;
    else
        verdicts->wrong++;
}

static struct verdicts judge_file(const char *path)
{
    AUTO_TEXT struct text file = read_whole_file(path);
    struct blob *bytes;
    struct native_image *image;
    assert_int_equal(blob_from_bytes(file.bytes, file.length, &bytes), 0);
    assert_int_equal(native_image_new("file", bytes, &image), 0);
    Elf64_Shdr text;
    const struct cursor code = elf_file_section(&image->file, ".text", &text);
    AUTO(symbols_starts_done) struct symbol_starts starts = {0};
    assert_int_equal(symbols_list_starts(&image->file, 0, UINT64_MAX, &starts), 0);
    AUTO(code_rules_done) struct code_rules rules;
    const struct code_stretch stretch = {text.sh_addr, code, starts.list.items, .start_count = starts.list.count};
    assert_int_equal(code_rules_derive(&stretch, blob_allowance(bytes), &rules), 0);

    /* A return address is what counts most, so each call is judged. */
    struct verdicts verdicts = {0};
    AUTO(decoder_free_pointer) struct decoder *decoder = NULL;
    assert_int_equal(decoder_new(&decoder), 0);
    const struct code_run *run = rules.runs.items;
    struct cursor rest = code;
    struct effect effect;
    for (uint32_t offset = 0; decoder_next(decoder, &rest, text.sh_addr + offset, &effect); offset += effect.length) {
        run += run + 1 < rules.runs.items + rules.runs.count && run[1].offset == offset;
        if (effect.flow == FLOW_CALL || (effect.flow == FLOW_NEXT && run->offset == offset))
            judge(image, &rules, run, text.sh_addr + offset, &verdicts);
    }
    native_image_free(image);
    blob_free(bytes);
    printf("%s: %zu right, %zu wrong, %zu without a rule\n", path, verdicts.right, verdicts.wrong, verdicts.missing);
    return verdicts;
}

static void real_libraries_get_the_rules_of_their_tables(void **state)
{
    AUTO_FREE char *paths = strdup(path_from_environment("LIBRARIES_WITH_TABLES"));
    char *rest = paths;
    for (const char *path; (path = strsep(&rest, ":"));) {
        const struct verdicts verdicts = judge_file(path);
        assert_true(verdicts.right > 500);
        /* Nearly all that differ are landing pads for exceptions, which code without tables does not have. */
        assert_true(verdicts.wrong * 500 <= verdicts.right);
        assert_true(verdicts.missing * 10 <= verdicts.right);
    }
}

/* The rule at an offset of some code that starts with a function. Its kind is UNWIND_NO_TABLE if there is none. */
static struct unwind_rule rule_in(struct cursor code, uint64_t offset)
{
    static const uint64_t start = 0x1000;
    AUTO(allowance_done) struct allowance allowance = {0};
    AUTO(code_rules_done) struct code_rules rules;
    struct unwind_rule rule = {0};
    assert_int_equal(
        code_rules_derive(&(struct code_stretch){start, code, &start, .start_count = 1}, &allowance, &rules), 0);
    (void)code_rules_find(&rules, start + offset, &rule);
    return rule;
}

static void a_function_whose_paths_disagree_gets_no_rule(void **state)
{
    /* push rbx; je over; pop rbx; over: ret */
    assert_int_equal(rule_in(BYTES("\x53\x74\x01\x5b\xc3"), 1).kind, UNWIND_NO_TABLE);
    assert_int_equal(rule_in(BYTES("\x53\x74\x00\x5b\xc3"), 1).cfa.offset, 16);
}

static void a_call_that_never_returns_does_not_run_into_the_next_function(void **state)
{
    /* push rax; call next; next: push rbx; pop rbx; ret */
    const struct cursor code = BYTES("\x50\xe8\0\0\0\0\x53\x5b\xc3");
    assert_int_equal(rule_in(code, 5).cfa.offset, 16);
    assert_int_equal(rule_in(code, 6).cfa.offset, 8);
}

static void the_cases_of_a_switch_have_the_frame_of_their_function(void **state)
{
    /* sub rsp, 24; jmp rax; case: add rsp, 24; ret; another function: ret */
    const struct cursor code = BYTES("\x48\x83\xec\x18\xff\xe0\x48\x83\xc4\x18\xc3\xc3");
    assert_int_equal(rule_in(code, 6).cfa.offset, 32);
    assert_int_equal(rule_in(code, 11).cfa.offset, 8);
}

static void a_frame_of_any_size_is_found_from_its_pointer(void **state)
{
    /* push rbp; mov rbp, rsp; sub rsp, rax; call rdi; leave; ret */
    const struct cursor code = BYTES("\x55\x48\x89\xe5\x48\x29\xc4\xff\xd7\xc9\xc3");
    const struct unwind_rule rule = rule_in(code, 8);
    assert_true(rule.cfa.base == REGISTER_FP && rule.cfa.offset == 16 && rule.fp.offset == -16);
    assert_true(rule_in(code, 10).cfa.base == REGISTER_SP && rule_in(code, 10).fp.kind == PLACE_UNCHANGED);
}

static void a_thread_starts_where_the_frame_pointer_is_cleared(void **state)
{
    /* syscall; test eax, eax; jnz parent; xor ebp, ebp; pop rdi; call r9; hlt; parent: ret */
    const struct cursor code = BYTES("\x0f\x05\x85\xc0\x75\x07\x31\xed\x5f\x41\xff\xd1\xf4\xc3");
    assert_int_equal(rule_in(code, 11).kind, UNWIND_ENTRY);
    assert_int_equal(rule_in(code, 13).kind, UNWIND_TABLE);
    /* A function that has saved rbp uses it like any other register. */
    assert_int_equal(rule_in(BYTES("\x55\x31\xed\xff\xd7\x5d\xc3"), 4).kind, UNWIND_TABLE);
}

static void random_bytes_are_survived(void **state)
{
    uint64_t seed = 3;
    uint8_t bytes[4096];
    unsigned with_rule = 0;
    for (unsigned round = 0; round < 50; round++) {
        for (size_t i = 0; i < sizeof(bytes); i++)
            bytes[i] = (uint8_t)random_below(&seed, 256);
        with_rule += rule_in(cursor_over(bytes, sizeof(bytes)), 2000).kind != UNWIND_NO_TABLE;
    }
    assert_in_range(with_rule, 0, 10);
}

static void a_stub_jumps_away_and_neither_calls_nor_loops(void **state)
{
    assert_true(stub_code_recognise(BYTES("\x30\xc0\x6a\x01\xff\x35\0\0\0\0\xff\x25\0\0\0\0"), 0x1000, false));
    assert_true(stub_code_recognise(BYTES("\x48\x39\x07\x75\x05\xe9\0\0\1\0"), 0x1000, false));
    assert_true(stub_code_recognise(BYTES("\x48\x89\x37\xc3"), 0x1000, true));
    assert_false(stub_code_recognise(BYTES("\x48\x89\x37\xc3"), 0x1000, false));
    assert_false(stub_code_recognise(BYTES("\x5b\xc3"), 0x1000, true));
    assert_false(stub_code_recognise(BYTES("\xff\xd7\xff\xe0"), 0x1000, true));
    assert_false(stub_code_recognise(BYTES("\xff\xc9\x75\xfc\xc3"), 0x1000, true));
    assert_false(stub_code_recognise(BYTES("\xeb\xfe"), 0x1000, true));
    assert_false(stub_code_recognise(BYTES("\0\0\0\0"), 0x1000, true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_libraries_get_the_rules_of_their_tables),
        cmocka_unit_test(a_function_whose_paths_disagree_gets_no_rule),
        cmocka_unit_test(a_call_that_never_returns_does_not_run_into_the_next_function),
        cmocka_unit_test(the_cases_of_a_switch_have_the_frame_of_their_function),
        cmocka_unit_test(a_frame_of_any_size_is_found_from_its_pointer),
        cmocka_unit_test(a_thread_starts_where_the_frame_pointer_is_cleared),
        cmocka_unit_test(random_bytes_are_survived),
        cmocka_unit_test(a_stub_jumps_away_and_neither_calls_nor_loops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
