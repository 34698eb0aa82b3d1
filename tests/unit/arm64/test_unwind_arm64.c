/* The unwinder's parts for arm64. They only read bytes, so tests/unit/test_arm64.py builds them for the host. */
#include "tests/unit/support.h"

#include <errno.h>
#include <stdio.h>

#include "symbolizer/assembly/pe.h"
#include "symbolizer/clr/hijack.h"
#include "symbolizer/native/symbols.h"
#include "symbolizer/unwind/cfi.h"
#include "symbolizer/unwind/code_rules.h"
#include "symbolizer/unwind/instructions.h"
#include "symbolizer/unwind/unwind_info.h"

#define WORDS(...) cursor_over((const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}))
#define IN_REGISTER INT32_MAX
#define RETURN 0xd65f03c0
#define POP_RECORD 0xa8c17bfd /* ldp x29, x30, [sp], #16 */

struct verdicts {
    size_t right, wrong, missing;
};

/* From the frame address. */
static int64_t offset_of(const struct unwind_rule *rule, struct unwind_place place)
{
    if (place.kind != PLACE_MEMORY)
        return IN_REGISTER;
    return (int64_t)place.offset - (place.base == REGISTER_CFA ? 0 : rule->cfa.offset);
}

static void assert_rule(const struct unwind_rule *rule, uint8_t base, int32_t frame_bytes, int32_t record_offset)
{
    assert_int_equal(rule->kind, UNWIND_TABLE);
    assert_int_equal(rule->cfa.base, base);
    assert_int_equal(rule->cfa.offset, frame_bytes);
    assert_int_equal(offset_of(rule, rule->fp), record_offset);
    assert_int_equal(offset_of(rule, rule->return_address),
                     record_offset == IN_REGISTER ? IN_REGISTER : record_offset + 8);
}

static void assert_codes(struct cursor info, uint32_t index, uint8_t base, int32_t frame_bytes, int32_t record_offset)
{
    struct unwind_rule rule;
    assert_int_equal(unwind_info_rule(info, index * INSTRUCTION_BYTES, &rule), 0);
    assert_rule(&rule, base, frame_bytes, record_offset);
}

static void codes_hold_at_each_step_of_a_method(void **state)
{
    /* 20 instructions: sub sp, sp, #64; stp x29, x30, [sp, #16]; add x29, sp, #16; and an epilogue at the tenth. */
    const struct cursor info = BYTES("\x14\0\x40\x10"
                                     "\x0a\0\x80\0"
                                     "\xe2\x02\x42\x04\xe4\xe4\xe4\xe4");
    assert_int_equal(unwind_info_code_size(info), 80);
    assert_int_equal(unwind_info_size(info), 16);
    assert_codes(info, 0, REGISTER_SP, 0, IN_REGISTER);
    assert_codes(info, 1, REGISTER_SP, 64, IN_REGISTER);
    assert_codes(info, 2, REGISTER_SP, 64, -48);
    assert_codes(info, 3, REGISTER_FP, 48, -48);
    assert_codes(info, 10, REGISTER_SP, 64, -48);
    assert_codes(info, 11, REGISTER_SP, 64, IN_REGISTER);
    assert_codes(info, 12, REGISTER_SP, 0, IN_REGISTER);
    assert_codes(info, 13, REGISTER_FP, 48, -48);
}

static void a_funclet_is_found_from_the_stack_pointer(void **state)
{
    /* 8 instructions: stp x29, x30, [sp, #-32]!; and an epilogue with the same codes at the end. */
    const struct cursor info = BYTES("\x08\0\x20\x08\x83\xe4\xe4\xe4");
    assert_codes(info, 4, REGISTER_SP, 32, -32);
    assert_codes(info, 6, REGISTER_SP, 32, -32);
    assert_codes(info, 7, REGISTER_SP, 0, IN_REGISTER);
}

static void a_later_fragment_starts_with_the_frame_built(void **state)
{
    /* The long header. The earlier fragment has signed, saved the record, and allocated 0x10203 times 16 bytes. */
    assert_codes(BYTES("\x08\0\0\0\0\0\x02\0\xe5\xe0\x01\x02\x03\x81\xfc\xe4"), 0, REGISTER_SP, 0x102040, -16);
}

static void bad_codes_are_refused(void **state)
{
    struct unwind_rule rule;
    assert_int_equal(unwind_info_rule(BYTES("\x08\0\0\x10\x81\xe4\xe4\xe4"), 8, &rule), -EBADMSG);  /* cut short */
    assert_int_equal(unwind_info_rule(BYTES("\x08\0\0\x08\x01\x01\x01\x01"), 20, &rule), -EBADMSG); /* no end */
    assert_int_equal(unwind_info_rule(BYTES("\x08\0\0\x08\xdf\x01\xe4\xe4"), 8, &rule), -ENOTSUP);
    assert_int_equal(unwind_info_rule(BYTES("\x08\0\x04\x08\x81\xe4\xe4\xe4"), 8, &rule), -ENOTSUP);
    struct cursor packed = WORDS(0x1000, 5 << 2 | 1);
    const struct runtime_function function = runtime_function_read(&packed);
    assert_true(function.end == 0x1014 && function.unwind_info == UINT32_MAX);

    uint64_t seed = 1;
    for (unsigned round = 0; round < 100000; round++) {
        uint8_t bytes[64];
        for (size_t i = 0; i < sizeof(bytes); i++)
            bytes[i] = (uint8_t)random_below(&seed, 256);
        bytes[2] &= 0xe0;
        bytes[3] &= 0x38;
        if (unwind_info_rule(cursor_over(bytes, sizeof(bytes)), (uint32_t)random_below(&seed, 400), &rule) == 0)
            assert_in_range(rule.cfa.offset + 2040, 0, 1 << 30);
    }
}

static struct code_window window_at(struct cursor code, uint64_t address, uint64_t offset)
{
    struct cursor before = cursor_at(code, offset - MIN(offset, CODE_BYTES_BEFORE));
    struct cursor after = cursor_at(code, offset);
    return (struct code_window){address + offset, cursor_split(&before, MIN(offset, CODE_BYTES_BEFORE)),
                                cursor_split(&after, MIN(after.left, CODE_BYTES_AFTER))};
}

static bool is_epilogue(struct cursor code, uint64_t offset)
{
    const struct code_window window = window_at(code, 0x1000, offset);
    struct unwind_rule rule;
    return instructions_epilogue_rule(&window, 0x1000, 0x1100, &rule);
}

static void a_jump_is_an_exit_only_once_the_frame_is_down(void **state)
{
    assert_true(is_epilogue(WORDS(POP_RECORD, 0xd61f0040), 4));                         /* br x2 */
    assert_false(is_epilogue(WORDS(0x8b020021, 0xd61f0020), 4));                        /* add x1, x1, x2; br x1 */
    assert_true(is_epilogue(WORDS(POP_RECORD, 0x14001000), 0));                         /* b far */
    assert_false(is_epilogue(WORDS(POP_RECORD, 0x14000004), 0));                        /* b near */
    assert_false(is_epilogue(WORDS(0xf9400bf3, 0x14001000), 0));                        /* ldr x19, [sp, #16]; b far */
    assert_true(is_epilogue(WORDS(0x90000010, 0xf9400211, 0x91000210, 0xd61f0220), 0)); /* an entry of the PLT */
}

static void calls_and_stubs_lead_to_their_targets(void **state)
{
    assert_int_equal(instructions_call_target(WORDS(0x97fffffe), 0x1000), 0xff8);
    assert_int_equal(instructions_call_target(WORDS(0x97fffffe), 0x1001), 0);
    assert_int_equal(instructions_call_target(WORDS(0x14000004), 0x1000), 0);
    assert_int_equal(instructions_unboxing_target(WORDS(0x91002000, 0x14000004), 0x1000), 0x1014);
    assert_int_equal(instructions_unboxing_target(WORDS(0x91002000, RETURN), 0x1000), 0);
}

static void signatures_go_whatever_the_address_size(void **state)
{
    static const unsigned sizes[] = {39, 42, 48, 52};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const uint64_t top = (uint64_t)1 << sizes[i];
        const uint64_t vdso = top - 0x7654000;
        const uint64_t signature = (UINT64_MAX << sizes[i]) & ~((uint64_t)1 << 55);
        assert_int_equal(architecture_strip_signature(vdso | signature, vdso + 0xfff), vdso);
        assert_int_equal(architecture_strip_signature(0x400123 | signature, vdso + 0xfff), 0x400123);
    }
}

static bool saves_alike(int64_t derived, int64_t written, bool is_at_call)
{
    /* In an epilogue one may still point to the stack when the register has been restored. */
    return derived == written || (!is_at_call && (derived == IN_REGISTER || written == IN_REGISTER));
}

/* Counts whether a rule from a table or an epilogue says the same as the state that the code up to it leads to. */
static void judge(const struct code_rules *rules, const struct code_run **run, const struct code_window *code,
                  const struct unwind_rule *written, struct verdicts *verdicts)
{
    while (*run + 1 < rules->runs.items + rules->runs.count && (*run)[1].offset <= code->pc - rules->start)
        (*run)++;
    const struct frame_state *frame = &(*run)->state;
    const int32_t depth = written->cfa.base == REGISTER_FP ? frame->fp_depth : frame->depth;
    struct cursor after = code->after;
    const bool is_at_call =
        instructions_follow_call(&(struct code_window){.before = cursor_split(&after, INSTRUCTION_BYTES)});
    struct unwind_rule derived;
    if (!code_rules_find(rules, code->pc, &derived) || depth == FRAME_STATE_UNKNOWN)
        verdicts->missing++;
    else if (derived.kind == UNWIND_TABLE && depth == written->cfa.offset &&
             saves_alike(offset_of(&derived, derived.fp), offset_of(written, written->fp), is_at_call) &&
             saves_alike(offset_of(&derived, derived.base), offset_of(written, written->base), false) &&
             saves_alike(offset_of(&derived, derived.return_address), offset_of(written, written->return_address),
                         is_at_call))
        verdicts->right++;
    else
        verdicts->wrong++;
}

static void print_verdicts(const char *what, const struct verdicts *verdicts)
{
    printf("%s: %zu right, %zu wrong, %zu without a rule\n", what, verdicts->right, verdicts->wrong, verdicts->missing);
}

static void judge_function(const struct pe_image *image, struct runtime_function function, struct verdicts *codes,
                           struct verdicts *epilogues)
{
    const struct cursor info = pe_image_read(image, function.unwind_info, UNWIND_INFO_MAX_BYTES);
    const uint64_t start = function.begin;
    const struct cursor code = pe_image_read(image, start, unwind_info_code_size(info));
    AUTO(allowance_done) struct allowance allowance = {0};
    AUTO(code_rules_done) struct code_rules rules;
    assert_int_equal(code_rules_derive(&(struct code_stretch){start, code, &start, 1, 0}, &allowance, &rules), 0);
    const struct code_run *run = rules.runs.items;
    for (uint32_t offset = 0; offset < code.left; offset += INSTRUCTION_BYTES) {
        struct unwind_rule rule;
        assert_int_equal(unwind_info_rule(info, offset, &rule), 0);
        const struct code_window window = window_at(code, start, offset);
        judge(&rules, &run, &window, &rule, codes);
        if (instructions_epilogue_rule(&window, start, start + code.left, &rule))
            judge(&rules, &run, &window, &rule, epilogues);
    }
}

static void precompiled_code_does_what_its_codes_say(void **state)
{
    AUTO_TEXT struct text file = read_whole_file(path_from_environment("CORE_LIBRARY"));
    struct blob *bytes;
    struct pe_image image;
    assert_int_equal(blob_from_bytes(file.bytes, file.length, &bytes), 0);
    assert_int_equal(pe_image_init(&image, bytes, 0, false), 0);
    struct verdicts codes = {0};
    struct verdicts epilogues = {0};
    for (struct cursor in = pe_image_read(&image, image.exceptions.rva, image.exceptions.size); in.left > 0;)
        judge_function(&image, runtime_function_read(&in), &codes, &epilogues);
    blob_free(bytes);
    print_verdicts("unwind codes", &codes);
    print_verdicts("epilogues", &epilogues);
    assert_true(codes.right > 1000000 && codes.wrong == 0 && codes.missing * 100 <= codes.right);
    assert_true(epilogues.right > 50000 && epilogues.wrong == 0);
}

struct library {
    struct text contents;
    struct blob *bytes;
    struct elf_file file;
};

static void library_open(struct library *library, const char *variable)
{
    library->contents = read_whole_file(path_from_environment(variable));
    assert_int_equal(blob_from_bytes(library->contents.bytes, library->contents.length, &library->bytes), 0);
    assert_int_equal(elf_file_init(&library->file, library->bytes), 0);
}

static void library_done(struct library *library)
{
    elf_file_done(&library->file);
    blob_free(library->bytes);
    text_done(&library->contents);
}

static void derived_rules_are_those_of_the_tables_of_libc(void **state)
{
    AUTO(library_done) struct library libc = {0};
    library_open(&libc, "C_LIBRARY");
    assert_false(blob_range(libc.bytes, 0, libc.contents.length).failed); /* libdw reads where it likes */
    Dwarf_CFI *tables = dwarf_getcfi_elf(libc.file.elf);
    Elf64_Shdr text;
    const struct cursor code = elf_file_section(&libc.file, ".text", &text);
    AUTO(symbols_starts_done) struct symbol_starts starts = {0};
    assert_int_equal(symbols_list_starts(&libc.file, 0, UINT64_MAX, &starts), 0);
    AUTO(code_rules_done) struct code_rules rules;
    const struct code_stretch stretch = {text.sh_addr, code, starts.list.items, .start_count = starts.list.count};
    assert_int_equal(code_rules_derive(&stretch, blob_allowance(libc.bytes), &rules), 0);

    struct verdicts derived = {0};
    struct verdicts epilogues = {0};
    unsigned clones = 0;
    const struct code_run *run = rules.runs.items;
    for (uint64_t offset = 0; offset < code.left; offset += INSTRUCTION_BYTES) {
        const struct code_window window = window_at(code, text.sh_addr, offset);
        const bool is_padding = cursor_field(code, offset, INSTRUCTION_BYTES) == 0xd503201f;
        struct unwind_rule rule;
        if (!is_padding && cfi_rule(tables, window.pc, &rule) == 0 && rule.kind == UNWIND_TABLE)
            judge(&rules, &run, &window, &rule, &derived);
        if (!is_padding && instructions_epilogue_rule(&window, 0, UINT64_MAX, &rule))
            judge(&rules, &run, &window, &rule, &epilogues);
        clones += instructions_follow_clone(&window);
    }
    dwarf_cfi_end(tables);
    print_verdicts("derived rules", &derived);
    print_verdicts("epilogues", &epilogues);
    assert_true(derived.right > 200000 && derived.wrong * 10000 <= derived.right);
    assert_true(derived.missing * 20 <= derived.right);
    assert_true(epilogues.right > 10000 && epilogues.wrong == 0);
    assert_in_range(clones, 1, 2);
}

static void a_thread_of_musl_starts_in_its_clone_function(void **state)
{
    /* mov x8, #220; svc #0; cbz x0, child; ret; child: ldp x1, x0, [sp], #16; blr x1; mov x8, #93; svc #0 */
    const struct cursor code =
        WORDS(0xd2801b88, 0xd4000001, 0xb4000040, RETURN, 0xa8c103e1, 0xd63f0020, 0xd2800ba8, 0xd4000001);
    static const uint64_t start = 0x1000;
    const struct code_window window = window_at(code, start, 8);
    assert_true(instructions_follow_clone(&window));
    AUTO(allowance_done) struct allowance allowance = {0};
    AUTO(code_rules_done) struct code_rules rules;
    assert_int_equal(code_rules_derive(&(struct code_stretch){start, code, &start, 1, 0}, &allowance, &rules), 0);
    struct unwind_rule rule;
    assert_true(code_rules_find(&rules, start + 12, &rule) && rule.kind == UNWIND_TABLE);
    assert_true(code_rules_find(&rules, start + 23, &rule) && rule.kind == UNWIND_ENTRY);
}

static void the_runtime_tells_where_it_keeps_a_replaced_return_address(void **state)
{
    AUTO(library_done) struct library runtime = {0};
    library_open(&runtime, "RUNTIME");
    struct hijack_code code;
    assert_true(hijack_find_code(&runtime.file, &code));
    assert_in_range(code.slot_offset - code.saved_offset, 8, 16);
    Elf64_Shdr table;
    assert_true(elf_file_find_section(&runtime.file, ".got", &table));
    assert_in_range(code.tls_index, table.sh_addr, table.sh_addr + table.sh_size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(codes_hold_at_each_step_of_a_method),
        cmocka_unit_test(a_funclet_is_found_from_the_stack_pointer),
        cmocka_unit_test(a_later_fragment_starts_with_the_frame_built),
        cmocka_unit_test(bad_codes_are_refused),
        cmocka_unit_test(a_jump_is_an_exit_only_once_the_frame_is_down),
        cmocka_unit_test(calls_and_stubs_lead_to_their_targets),
        cmocka_unit_test(signatures_go_whatever_the_address_size),
        cmocka_unit_test(precompiled_code_does_what_its_codes_say),
        cmocka_unit_test(derived_rules_are_those_of_the_tables_of_libc),
        cmocka_unit_test(a_thread_of_musl_starts_in_its_clone_function),
        cmocka_unit_test(the_runtime_tells_where_it_keeps_a_replaced_return_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
