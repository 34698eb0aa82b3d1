/* Damage that a real runtime cannot be made to show, in a small model of .NET 8's structures. */
#include "tests/unit/support.h"

#include "symbolizer/clr/code_census.h"
#include "symbolizer/process_walk.h"

/* Where the model's parts are, from the start of its memory. */
enum {
    DAC_TABLE = 0x100,
    FRAGMENT = 0x200,
    SECTION = 0x300,
    HEAP = 0x400,
    NIBBLES = 0x500,
    HEADER = 0x700,
    METHOD_DESC = 0x800,
    NAME = 0x900,
    LEVELS = 0x1000,
    CODE = 0x8000,
    METHOD = CODE + 0x40,
    INFO = CODE + 0x400,
};

struct model {
    struct fake_process *process;
    struct module_cache modules;
    struct module runtime_module;
    struct process_model *known;
};

static void build_structures(struct fake_process *process)
{
    fake_process_point(process, DAC_TABLE, LEVELS);
    for (uint64_t level = 0; level < 5; level++) {
        const uint64_t index = (FAKE_MEMORY_START + CODE) >> (49 - 8 * level) & 255;
        fake_process_point(process, LEVELS + level * 2048 + index * 8,
                           level < 4 ? LEVELS + (level + 1) * 2048 : FRAGMENT);
    }
    const uint64_t pointers[][2] = {
        {FRAGMENT + 8, CODE},         {FRAGMENT + 16, CODE + 0x1000}, {FRAGMENT + 24, SECTION}, {SECTION, CODE},
        {SECTION + 8, CODE + 0x1000}, {SECTION + 40, HEAP},           {HEAP + 32, CODE},        {HEAP + 40, NIBBLES},
        {METHOD - 8, HEADER},         {HEADER + 24, METHOD_DESC},     {METHOD_DESC + 24, NAME},
    };
    for (size_t i = 0; i < COUNT_OF(pointers); i++)
        fake_process_point(process, pointers[i][0], pointers[i][1]);
    const uint64_t words[][2] = {
        {SECTION + 16, 3},
        {NIBBLES, 0x00100000},
        {HEADER + 32, 1},
        {HEADER + 36, METHOD - CODE},
        {HEADER + 40, INFO - CODE},
        {HEADER + 44, INFO - CODE},
        {INFO, 1},
        {METHOD_DESC + 6, 7},
        {NAME, 'A'},
    };
    for (size_t i = 0; i < COUNT_OF(words); i++)
        fake_process_put(process, words[i][0], words[i][1], 4);
}

static void model_init(struct model *model)
{
    *model = (struct model){.process = fake_process_new()};
    build_structures(model->process);
    assert_int_equal(process_model_new(&model->process->target, &model->modules, &model->known), 0);
    const struct mapping code = {
        .start = FAKE_MEMORY_START + CODE, .end = FAKE_MEMORY_START + CODE + 0x1000, .path = ""};
    assert_int_equal(process_model_add_mapping(model->known, &code), 0);
    clr_runtime_init(&model->known->runtime, &model->process->target,
                     &(struct clr_file){.version.major = 8, .dac_table = DAC_TABLE}, FAKE_MEMORY_START);
    model->known->runtime_module = &model->runtime_module;
}

static void model_done(struct model *model)
{
    process_model_free(model->known);
    free(model->process);
}

/* The name of a sample in the method, taken at one time and unwound at another. */
static struct text name_of_sample(struct model *model, uint64_t taken, uint64_t unwound)
{
    const struct thread_state thread = {.time = taken, .registers[REGISTER_PC] = FAKE_MEMORY_START + METHOD + 0x200};
    struct walk walk = {0};
    AUTO(frame_name_done) struct frame_name name = {0};
    model->process->time = unwound;
    process_walk_copy(model->known, &thread, &walk);
    if (walk.frames.count > 0)
        frame_describe(walk.frames.items[0], &name);
    ARRAY_DONE(&walk.frames);
    struct text shown = {0};
    text_add(&shown, text_string(&name.display));
    return shown;
}

static void assert_sample(struct model *model, uint64_t taken, uint64_t unwound, const char *expected)
{
    AUTO_TEXT struct text name = name_of_sample(model, taken, unwound);
    assert_string_equal(text_string(&name), expected);
}

static void a_dynamic_method_is_named_only_between_two_readings(void **state)
{
    AUTO(model_done) struct model model;
    model_init(&model);
    assert_sample(&model, 5, 10, "[dynamic]");
    assert_sample(&model, 15, 20, "[dynamic] A");
    fake_process_put(model.process, NAME, 'B', 1);
    assert_sample(&model, 25, 30, "[dynamic]");
    assert_sample(&model, 35, 40, "[dynamic] B");
}

static void reading_ahead_names_the_first_sample(void **state)
{
    AUTO(model_done) struct model model;
    model_init(&model);
    process_model_prepare(model.known);
    assert_sample(&model, 5, 10, "[dynamic] A");
}

static void a_map_that_has_stopped_is_not_believed(void **state)
{
    AUTO(model_done) struct model model;
    model_init(&model);
    name_log_feed(&model.known->listed.logs[NAME_LOG_PERF_MAP],
                  BYTES("0x7f0000008040 3c0 void [X] dynamicClass::A()\n"), 0, 1);
    assert_sample(&model, 5, 10, "[dynamic] A");
    fake_process_put(model.process, NAME, 'B', 1);
    assert_sample(&model, 15, 20, "[dynamic]");
}

static void cycles_and_huge_counts_end_quickly(void **state)
{
    AUTO(model_done) struct model model;
    model_init(&model);
    fake_process_put(model.process, HEADER + 32, UINT32_MAX, 4);
    assert_sample(&model, 5, 10, "[dynamic]");
    assert_in_range(model.process->read_count, 1, 30);

    fake_process_point(model.process, FRAGMENT, FRAGMENT);
    fake_process_point(model.process, FRAGMENT + 16, CODE);
    assert_sample(&model, 15, 20, "[jit]");
    assert_in_range(model.process->read_count, 1, 120);
    struct code_census census;
    assert_true(code_census_take(&model.known->runtime, 100, &census) < 0);
    assert_in_range(model.process->read_count, 1, 250000);
}

static void random_damage_is_survived(void **state)
{
    static const uint64_t parts[] = {FRAGMENT, SECTION, HEAP, NIBBLES, HEADER, METHOD_DESC, METHOD - 8, INFO};
    uint64_t seed = 7;
    unsigned named = 0;
    for (unsigned round = 0; round < 1500; round++) {
        AUTO(model_done) struct model model;
        model_init(&model);
        for (unsigned i = 0; i < 6; i++) {
            const uint64_t place = parts[random_below(&seed, COUNT_OF(parts))] + 8 * random_below(&seed, 7);
            if (i % 2)
                fake_process_point(model.process, place, parts[random_below(&seed, COUNT_OF(parts))]);
            else
                fake_process_put(model.process, place + random_below(&seed, 8), random_below(&seed, 256), 1);
        }
        struct code_census census;
        (void)code_census_take(&model.known->runtime, 100, &census);
        assert_in_range(model.process->read_count, 1, 250000);
        model.process->read_count = 0;
        process_model_prepare(model.known);
        AUTO_TEXT struct text name = name_of_sample(&model, 5, 10);
        named += strcmp(text_string(&name), "[dynamic] A") == 0;
        assert_in_range(model.process->read_count, 1, 250000);
    }
    assert_in_range(named, 100, 1400);
}

static void the_contract_descriptor_overrides_the_table(void **state)
{
    struct clr_layout layout = *clr_layout_newest();
    struct clr_descriptor descriptor;
    const struct cursor json = BYTES("{\"types\":{\"RangeSection\":{\"Flags\":[24,\"int\"],\"HeapList\":-8,"
                                     "\"RangeList\":99999}},\"globals\":{\"MethodDescTokenRemainderBitCount\":\"0xd\","
                                     "\"ExecutionManagerCodeRangeMapAddress\":[[20],\"pointer\"]}}");
    assert_int_equal(clr_descriptor_apply(json, true, &layout, &descriptor), 0);
    assert_int_equal(layout.section_flags, 24);
    assert_int_equal(layout.section_heap, clr_layout_newest()->section_heap);
    assert_int_equal(layout.section_range_list, clr_layout_newest()->section_range_list);
    assert_int_equal(layout.token_remainder_bits, 13);
    assert_int_equal(descriptor.slots[CLR_GLOBAL_CODE_MAP], 20);
    assert_int_equal(descriptor.slots[CLR_GLOBAL_OBJECT_TYPE], -1);
    assert_false(descriptor.has_known_contracts);
    assert_int_equal(clr_descriptor_apply(BYTES("{\"types\":"), true, &layout, &descriptor), -EBADMSG);
}

static void an_unknown_version_gets_the_layout_that_has_its_contracts(void **state)
{
    struct clr_layout layout = *clr_layout_newest();
    struct clr_descriptor descriptor;
    const struct cursor json = BYTES("{\"contracts\":{\"ExecutionManager\":2,\"RuntimeTypeSystem\":1,\"Loader\":1}}");
    assert_int_equal(clr_descriptor_apply(json, true, &layout, &descriptor), 0);
    assert_true(descriptor.has_known_contracts);
    assert_int_equal(layout.major, 10);
}

/* Any other JIT in the process has memory of just this kind. */
static void code_that_the_runtime_does_not_know_is_a_stub_only_if_it_looks_like_one(void **state)
{
    AUTO(model_done) struct model model;
    model_init(&model);
    fake_process_point(model.process, FRAGMENT + 16, CODE);
    fake_process_put(model.process, METHOD + 0x200, 0xc3fc75c9ff, 5); /* loop: dec ecx; jnz loop; ret */
    assert_sample(&model, 5, 10, "[jit]");
    process_model_forget_sites(model.known);
    fake_process_put(model.process, METHOD + 0x200, 0xe0fff78948, 5); /* mov rdi, rsi; jmp rax */
    assert_sample(&model, 15, 20, "[stub]");
}

static void a_trim_drops_the_places_of_samples_once_they_have_piled_up(void **state)
{
    AUTO(model_done) struct model model;
    model_init(&model);
    process_model_prepare(model.known);
    assert_sample(&model, 5, 10, "[dynamic] A");
    const size_t at_first = process_model_bytes(model.known);
    process_model_trim(model.known);
    assert_int_equal(process_model_bytes(model.known), at_first);

    struct walk walk = {0};
    for (uint64_t pc = FAKE_MEMORY_START + CODE; pc < FAKE_MEMORY_START + CODE + 0x1000; pc++)
        process_walk_copy(model.known, &(struct thread_state){.time = 5, .registers[REGISTER_PC] = pc}, &walk);
    ARRAY_DONE(&walk.frames);
    assert_true(process_model_bytes(model.known) > at_first + 256 * KIB);
    process_model_trim(model.known);
    assert_sample(&model, 15, 20, "[dynamic] A");
    assert_int_equal(process_model_bytes(model.known), at_first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dynamic_method_is_named_only_between_two_readings),
        cmocka_unit_test(reading_ahead_names_the_first_sample),
        cmocka_unit_test(a_map_that_has_stopped_is_not_believed),
        cmocka_unit_test(cycles_and_huge_counts_end_quickly),
        cmocka_unit_test(random_damage_is_survived),
        cmocka_unit_test(the_contract_descriptor_overrides_the_table),
        cmocka_unit_test(an_unknown_version_gets_the_layout_that_has_its_contracts),
        cmocka_unit_test(code_that_the_runtime_does_not_know_is_a_stub_only_if_it_looks_like_one),
        cmocka_unit_test(a_trim_drops_the_places_of_samples_once_they_have_piled_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
