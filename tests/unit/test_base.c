#include "tests/unit/support.h"

#include "base/range_index.h"
#include "base/string_table.h"
#include "symbolizer/address_space.h"
#include "symbolizer/module.h"

static void a_failed_cursor_stays_failed(void **state)
{
    struct cursor in = BYTES("\x01\x02\x03");
    assert_int_equal(cursor_u16(&in), 0x0201);
    assert_int_equal(cursor_u16(&in), 0);
    assert_int_equal(cursor_u8(&in), 0);
    assert_true(in.failed);
    assert_true(cursor_at(BYTES("abc"), UINT64_MAX).failed);
    in = BYTES("no end");
    assert_null(cursor_string(&in));
}

static void printable_text_is_valid_and_inert(void **state)
{
    static const char *const cases[][2] = {
        {"Größe_计算_🙂", "Größe_计算_🙂"},
        {"a\x1b[2J\n\x7f", "a [2J  "},
        {"\xc2\x9b"
         "31m",
         " 31m"},
        {"cut \xe8\xae", "cut \uFFFD\uFFFD"},
        {"\xc0\x8a", "\uFFFD"},
        {"\xed\xa0\x80", "\uFFFD"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_TEXT struct text out = {0};
        text_add_printable(&out, cases[i][0]);
        assert_string_equal(text_string(&out), cases[i][1]);
    }
}

static void strings_keep_their_ids(void **state)
{
    AUTO(string_table_done) struct string_table table = {0};
    for (unsigned i = 0; i < 20000; i++) {
        AUTO_TEXT struct text string = {0};
        text_printf(&string, "name %u", i % 5000);
        uint32_t id;
        assert_int_equal(string_table_intern(&table, string.bytes, &id), 0);
        assert_int_equal(id, i % 5000 + 1);
        assert_string_equal(string_table_get(&table, id), string.bytes);
    }
}

static void range_index_finds_what_a_search_of_all_does(void **state)
{
    uint64_t seed = 1;
    uint64_t starts[500];
    uint32_t sizes[COUNT_OF(starts)];
    AUTO(range_index_done) struct range_index index = {0};
    for (uint32_t i = 0; i < COUNT_OF(starts); i++) {
        starts[i] = random_below(&seed, 1 << 16);
        sizes[i] = 1 + (uint32_t)random_below(&seed, ((uint64_t)2 << random_below(&seed, 32)) - 1);
        assert_int_equal(range_index_add(&index, starts[i], sizes[i], i), 0);
    }
    for (unsigned round = 0; round < 2000; round++) {
        struct range_search search = {.address = random_below(&seed, 1 << 17)};
        unsigned expected = 0;
        unsigned found = 0;
        for (size_t i = 0; i < COUNT_OF(starts); i++)
            expected += search.address - starts[i] < sizes[i];
        for (uint32_t i; range_index_next(&index, &search, &i);)
            found += search.address - starts[i] < sizes[i];
        assert_int_equal(found, expected);
    }
}

static void blob_reads_only_the_pages_asked_for(void **state)
{
    AUTO_FREE struct fake_process *process = fake_process_new();
    fake_process_put(process, 8190, 0x11223344, 4);
    struct blob *blob;
    assert_int_equal(target_memory_blob(&process->target, FAKE_MEMORY_START, 2 * FAKE_MEMORY_BYTES, &blob), 0);
    for (int round = 0; round < 2; round++)
        assert_int_equal(cursor_field(blob_range(blob, 8190, 4), 0, 4), 0x11223344);
    assert_int_equal(process->read_count, 1);
    assert_true(blob_range(blob, FAKE_MEMORY_BYTES - 2, 4).failed);
    assert_true(blob_range(blob, 8, UINT64_MAX).failed);
    blob_free(blob);
    assert_int_equal(target_memory_blob(&process->target, 0, BLOB_MAX_SIZE + 1, &blob), -EFBIG);
}

static void a_pass_gives_back_only_the_pages_that_it_has_read(void **state)
{
    static uint8_t bytes[1024 * KIB + 100];
    memset(bytes, 7, sizeof(bytes));
    struct blob *blob;
    assert_int_equal(blob_from_bytes(bytes, sizeof(bytes), &blob), 0);
    const struct cursor kept = blob_range(blob, 512 * KIB - 1, 2);
    const uint64_t before = blob_allowance(blob)->used;

    struct blob_pass pass = blob_pass_begin(blob);
    assert_false(blob_range(blob, 0, sizeof(bytes)).failed);
    blob_pass_end(&pass);
    assert_in_range(blob_allowance(blob)->used - before, 0, 2 * (uint64_t)sysconf(_SC_PAGESIZE));
    assert_int_equal(cursor_field(kept, 0, 2), 0x0707);
    assert_memory_equal(blob_range(blob, 0, sizeof(bytes)).at, bytes, sizeof(bytes));
    assert_int_equal(blob_allowance(blob)->used - before, sizeof(bytes) - 8 * KIB);
    blob_free(blob);
}

static void a_blob_keeps_to_its_own_allowance(void **state)
{
    static const uint8_t zeros[64 * KIB];
    const uint64_t total = allowance_total();
    const uint64_t refusals = allowance_refusals();
    struct blob *first;
    struct blob *second;
    assert_int_equal(blob_from_bytes(zeros, sizeof(zeros), &first), 0);
    assert_int_equal(blob_from_bytes(zeros, sizeof(zeros), &second), 0);
    allowance_set_limit(17 * KIB);
    assert_false(blob_range(first, 0, 16 * KIB).failed);
    assert_true(blob_range(first, 16 * KIB, 1).failed);
    assert_false(blob_range(first, 8 * KIB, 1).failed);
    assert_false(allowance_has_surged(total));
    assert_false(blob_range(second, 0, 1).failed);
    assert_true(allowance_has_surged(total));
    assert_int_equal(allowance_refusals(), refusals + 1);

    blob_forget(first);
    assert_false(blob_range(first, 16 * KIB, 1).failed);
    assert_in_range(allowance_total() - total, 8 * KIB, 9 * KIB);
    blob_free(first);
    blob_free(second);
    assert_int_equal(allowance_total(), total);
    allowance_set_limit(ALLOWANCE_DEFAULT_LIMIT);
}

static void the_vdso_outlives_its_process_and_a_sweep(void **state)
{
    struct fake_process *process = fake_process_new();
    AUTO(module_cache_done) struct module_cache cache = {0};
    struct module *vdso;
    memset(process->memory, 7, 8 * KIB);
    const struct mapping mapping = {FAKE_MEMORY_START, FAKE_MEMORY_START + 8 * KIB, .path = "[vdso]"};
    assert_int_equal(module_open(&cache, &process->target, &mapping, &vdso), 0);
    free(process);
    module_cache_sweep(&cache);
    assert_int_equal(cursor_field(blob_range(vdso->bytes, 4 * KIB, 1), 0, 1), 7);
    module_unref(vdso);
}

static void a_region_stays_until_its_last_samples_are_in(void **state)
{
    AUTO(address_space_done) struct address_space space = {0};
    AUTO(address_space_done) struct address_space current = {0};
    for (uint64_t start = 0x1000; start < 0x7000; start += 0x2000)
        assert_int_equal(address_space_add(&space, &(struct region){start, start + 0x1000, .path = "a"}), 0);
    assert_int_equal(address_space_add(&current, &(struct region){0x1800, .end = 0x3000}), 0);
    address_space_note_gone(&space, &current, 10);
    address_space_note_gone(&space, &current, 20);
    assert_int_equal(address_space_add(&space, &(struct region){0x5000, 0x6000, .path = "a"}), 0); /* mapped again */
    assert_int_equal(address_space_remove_gone(&space, 9), 0);
    assert_int_equal(address_space_remove_gone(&space, 10), 1);
    assert_true(address_space_find(&space, 0x1000) && address_space_find(&space, 0x5000));
    assert_null(address_space_find(&space, 0x3000));
}

static void later_mappings_cover_earlier_ones(void **state)
{
    uint64_t seed = 2;
    uint64_t offsets[200] = {0}; /* of each address in its file; 0 if it is not mapped */
    AUTO(address_space_done) struct address_space space = {0};
    for (unsigned round = 0; round < 300; round++) {
        struct region region = {
            .start = random_below(&seed, 170), .file_offset = 1 + random_below(&seed, 999), .path = ""};
        region.end = region.start + 1 + random_below(&seed, 30);
        assert_true(address_space_add(&space, &region) >= 0);
        assert_int_equal(address_space_add(&space, &region), 0);
        for (uint64_t address = 0; address < COUNT_OF(offsets); address++) {
            if (address >= region.start && address < region.end)
                offsets[address] = region_file_offset(&region, address);
            const struct region *found = address_space_find(&space, address);
            assert_int_equal(found ? region_file_offset(found, address) : 0, offsets[address]);
        }
    }
    assert_int_equal(address_space_add(&space, &(struct region){.start = 0, .end = 200}), 1);
}

static void generated_code_that_touches_is_one_region(void **state)
{
    static const struct region added[] = {{.start = 10, .end = 20},
                                          {.start = 30, .end = 40},
                                          {.start = 20, .end = 30},
                                          {.start = 15, .end = 18},
                                          {.start = 40, .end = 50, .path = "a"},
                                          {.start = 50, .end = 60},
                                          {.start = 61, .end = 70}};
    static const uint64_t expected[][2] = {{10, 40}, {40, 50}, {50, 60}, {61, 70}};
    AUTO(address_space_done) struct address_space space = {0};
    for (size_t i = 0; i < COUNT_OF(added); i++)
        assert_int_equal(address_space_add(&space, &added[i]), 0);
    assert_int_equal(space.regions.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const struct region *found = address_space_find(&space, expected[i][0]);
        assert_true(found && found->start == expected[i][0] && found->end == expected[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_cursor_stays_failed),
        cmocka_unit_test(printable_text_is_valid_and_inert),
        cmocka_unit_test(strings_keep_their_ids),
        cmocka_unit_test(range_index_finds_what_a_search_of_all_does),
        cmocka_unit_test(blob_reads_only_the_pages_asked_for),
        cmocka_unit_test(a_pass_gives_back_only_the_pages_that_it_has_read),
        cmocka_unit_test(a_blob_keeps_to_its_own_allowance),
        cmocka_unit_test(the_vdso_outlives_its_process_and_a_sweep),
        cmocka_unit_test(a_region_stays_until_its_last_samples_are_in),
        cmocka_unit_test(later_mappings_cover_earlier_ones),
        cmocka_unit_test(generated_code_that_touches_is_one_region),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
