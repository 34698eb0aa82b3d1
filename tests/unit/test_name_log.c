#include "tests/unit/support.h"

#include "symbolizer/listed_names.h"

/* The counts are of a separate search of each file: for the heads of lines, or along the records' sizes. */
static const struct sample {
    const char *path;
    size_t entry_count;
    uint64_t last_start;
    bool is_torn;
} samples[] = {
    {"tests/samples/jit-10.0.0-env-whole-torn.dump", 2, 0x7f668fa30000, true},
    {"tests/samples/jit-10.0.0-ipc-whole.dump", 464, 0x7f7cb6ab0200, false},
    {"tests/samples/jit-8.0.15-ipc-whole.dump", 430, 0x7fa237810200, false},
    {"tests/samples/perf-10.0.0-env.map", 532, 0x7fa5fcabcfa0, false},
    {"tests/samples/perf-10.0.0-ipc-whole.map", 11, 0x7f7cb6ab0200, false},
    {"tests/samples/perf-10.0.12-ipc.map", 110, 0x7f2a6d07cfa0, false},
    {"tests/samples/perf-6.0.36-env.map", 1510, 0x7f09fd686420, false},
    {"tests/samples/perf-8.0.15-ipc-whole.map", 11, 0x7fa237810200, false},
    {"tests/samples/perf-8.0.15-ipc.map", 131, 0x7f6e1b03b680, false},
    {"tests/samples/perf-9.0.4-ipc.map", 109, 0x7f8536e1cc60, false},
};

static struct name_log log_for(const char *path)
{
    return (struct name_log){.format = string_ends_with(path, ".dump") ? NAME_LOG_JITDUMP : NAME_LOG_PERF_MAP};
}

static struct name_log read_in_pieces(const char *path, uint64_t largest_piece)
{
    AUTO_TEXT struct text content = read_whole_file(path);
    struct name_log log = log_for(path);
    uint64_t seed = largest_piece;
    for (struct cursor in = cursor_over(content.bytes, content.length); in.left > 0;) {
        const uint64_t size = 1 + random_below(&seed, largest_piece);
        name_log_feed(&log, cursor_split(&in, MIN(size, in.left)), 0, 1);
    }
    return log;
}

static void every_entry_of_every_sample_is_read_however_it_arrives(void **state)
{
    for (const struct sample *sample = samples; sample < samples + COUNT_OF(samples); sample++) {
        AUTO(name_log_done) struct name_log whole = read_in_pieces(sample->path, UINT32_MAX);
        assert_int_equal(whole.error, 0);
        assert_int_equal(whole.table.entries.count, sample->entry_count);
        assert_int_equal(whole.table.entries.items[sample->entry_count - 1].start, sample->last_start);
        assert_int_equal(name_log_finish(&whole, 2), sample->is_torn);

        for (uint64_t largest = 1; largest < 500; largest *= 7) {
            AUTO(name_log_done) struct name_log pieces = read_in_pieces(sample->path, largest);
            assert_int_equal(pieces.table.entries.count, sample->entry_count);
            for (size_t i = 0; i < sample->entry_count; i++) {
                assert_int_equal(pieces.table.entries.items[i].start, whole.table.entries.items[i].start);
                assert_string_equal(pieces.table.entries.items[i].text, whole.table.entries.items[i].text);
            }
        }
    }
}

static void the_map_and_the_jitdump_of_one_process_agree(void **state)
{
    AUTO(name_log_done) struct name_log map = read_in_pieces("tests/samples/perf-8.0.15-ipc-whole.map", 4096);
    AUTO(name_log_done) struct name_log dump = read_in_pieces("tests/samples/jit-8.0.15-ipc-whole.dump", 4096);
    ARRAY_FOREACH(entry, &map.table.entries) {
        const struct name_entry *twin = name_table_newest(&dump.table, entry->start + entry->size - 1);
        assert_string_equal(twin ? twin->text : "", entry->text);
    }
}

static const char *name_at(const struct name_log *log, uint64_t address, uint64_t time)
{
    const struct name_entry *entry = name_table_owner(&log->table, address, time).entry;
    return entry ? entry->text : "none";
}

static void a_newline_in_a_name_makes_no_entry(void **state)
{
    AUTO(name_log_done) struct name_log log = read_in_pieces("tests/samples/perf-9.0.4-ipc.map", 4096);
    assert_string_equal(name_at(&log, 0x7f0000001000, 5), "none");
    size_t count = 0;
    ARRAY_FOREACH(entry, &log.table.entries)
        count += strstr(entry->text, "::NlB\n7f0000001000 10 second(int32)[Optimized]") != NULL;
    assert_int_equal(count, 1);
}

static void glued_lines_holes_and_a_missing_newline(void **state)
{
    AUTO(name_log_done) struct name_log log = {.format = NAME_LOG_PERF_MAP};
    name_log_feed(&log,
                  BYTES("0x1000 10 void [A] B::Größe(C /* MT: 0x7f12 */)[Qu0x2000 10 void [A] B::Next()\n"
                        "\0\0\0\0ail of a line()\n0x3000 10 void [A] B::Last()"),
                  0, 1);
    assert_string_equal(name_at(&log, 0x1000, 5), "void [A] B::Größe(C /* MT: 0x7f12 */)[Qu");
    assert_string_equal(name_at(&log, 0x200f, 5), "void [A] B::Next()");
    assert_string_equal(name_at(&log, 0x2010, 5), "none");
    assert_string_equal(name_at(&log, 0x3000, 5), "none");
    assert_true(name_log_finish(&log, 2));
    assert_string_equal(name_at(&log, 0x3000, 5), "void [A] B::Last()");
}

static void a_sample_between_two_owners_gets_neither_name(void **state)
{
    AUTO(name_log_done) struct name_log log = {.format = NAME_LOG_PERF_MAP};
    name_log_restart(&log, 5);
    name_log_feed(&log, BYTES("0x1000 40 first\n"), 0, 10);
    name_log_feed(&log, BYTES("0x1000 40 first\n"), 20, 30);
    name_log_feed(&log, BYTES("0xf00 120 second\n"), 40, 50);
    assert_string_equal(name_at(&log, 0x1010, 4), "none");
    assert_string_equal(name_at(&log, 0x1010, 7), "first");
    assert_string_equal(name_at(&log, 0x1010, 25), "first");
    assert_true(name_table_owner(&log.table, 0x1010, 39).is_superseded);
    assert_string_equal(name_at(&log, 0x1010, 45), "none");
    assert_string_equal(name_at(&log, 0xf00, 45), "second");
    assert_string_equal(name_at(&log, 0x1010, 50), "second");
    assert_false(name_table_owner(&log.table, 0x1010, 50).is_superseded);
}

static void a_buffered_line_may_be_as_old_as_the_block_before_it(void **state)
{
    AUTO(name_log_done) struct name_log log = {.format = NAME_LOG_PERF_MAP, .is_buffered = true};
    name_log_feed(&log, BYTES("0x1000 40 first\n"), 0, 10);
    name_log_feed(&log, BYTES("0x2000 40 other\n"), 20, 30);
    name_log_feed(&log, BYTES("0x1000 40 second\n0x3000 40 void [A] B::Cu"), 80, 90);
    assert_string_equal(name_at(&log, 0x1000, 15), "first");
    assert_string_equal(name_at(&log, 0x1000, 50), "none");
    assert_string_equal(name_at(&log, 0x1000, 90), "second");
    assert_false(name_log_finish(&log, 100));
    assert_string_equal(name_at(&log, 0x3000, 100), "none");
}

static bool is_not_first(const struct name_entry *entry)
{
    return strcmp(entry->text, "first") != 0;
}

static void a_forgotten_owner_does_not_leave_its_samples_to_the_next(void **state)
{
    AUTO(name_log_done) struct name_log log = {.format = NAME_LOG_PERF_MAP};
    name_log_feed(&log, BYTES("0x1000 40 first\n0x2000 40 lasting\n"), 0, 10);
    assert_int_equal(name_table_forget(&log.table, is_not_first), 0);
    name_log_feed(&log, BYTES("0x1000 40 second\n"), 40, 50);
    assert_string_equal(name_at(&log, 0x2000, 45), "lasting");
    assert_string_equal(name_at(&log, 0x1000, 45), "none");
    assert_string_equal(name_at(&log, 0x1000, 50), "second");
}

static void a_trim_keeps_only_the_last_owners(void **state)
{
    AUTO(listed_names_done) struct listed_names names;
    listed_names_init(&names);
    struct name_log *log = &names.logs[NAME_LOG_PERF_MAP];
    name_log_feed(log, BYTES("0x2000 40 dynamicClass::Stays\n"), 0, 1);
    for (size_t count = 2; !listed_names_trim(&names); count++) {
        name_log_feed(log, BYTES("0x1000 40 again\n"), 0, 1);
        assert_int_equal(listed_names_count(&names), count);
    }
    assert_int_equal(log->table.entries.count, 2);
    assert_true(listed_names_count(&names) > 2); /* or a cached site could take an old count for the present one */
    assert_string_equal(name_at(log, 0x1000, 5), "again");
    assert_string_equal(name_at(log, 0x2000, 5), "dynamicClass::Stays");
}

static void a_map_past_its_allowance_gives_no_stale_name(void **state)
{
    AUTO(name_log_done) struct name_log log = {.format = NAME_LOG_PERF_MAP};
    allowance_set_limit(150);
    name_log_feed(&log, BYTES("0x1000 40 first\n"), 0, 1);
    assert_string_equal(name_at(&log, 0x1000, 5), "first");
    name_log_feed(&log, BYTES("0x1000 40 second\n"), 1, 2);
    allowance_set_limit(ALLOWANCE_DEFAULT_LIMIT);
    assert_int_equal(log.error, -ENOSPC);
    assert_null(name_table_newest(&log.table, 0x1000));
}

static void an_endless_line_is_refused(void **state)
{
    AUTO(name_log_done) struct name_log log = {.format = NAME_LOG_PERF_MAP};
    static char filler[64 * KIB];
    memset(filler, 'x', sizeof(filler));
    name_log_feed(&log, BYTES("0x1000 10 kept\n0x2000 10 "), 0, 1);
    for (size_t size = 0; size <= NAME_LOG_MAX_ENTRY_BYTES; size += sizeof(filler))
        name_log_feed(&log, cursor_over(filler, sizeof(filler)), 0, 1);
    assert_int_equal(log.error, -EMSGSIZE);
    assert_string_equal(name_at(&log, 0x1000, 5), "kept");
}

static void damage_costs_no_entry_before_it(void **state)
{
    uint64_t seed = 4;
    for (unsigned round = 0; round < 300; round++) {
        const struct sample *sample = &samples[round % COUNT_OF(samples)];
        AUTO_TEXT struct text content = read_whole_file(sample->path);
        const size_t intact = random_below(&seed, content.length);
        AUTO(name_log_done) struct name_log log = log_for(sample->path);
        name_log_feed(&log, cursor_over(content.bytes, intact), 0, 1);
        const size_t count = log.table.entries.count;
        for (unsigned i = 0; i < 200; i++)
            content.bytes[intact + random_below(&seed, content.length - intact)] = (char)random_below(&seed, 256);

        AUTO(name_log_done) struct name_log damaged = log_for(sample->path);
        name_log_feed(&damaged, cursor_over(content.bytes, content.length), 0, 1);
        (void)name_log_finish(&damaged, 2);
        assert_true(damaged.table.entries.count >= count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_entry_of_every_sample_is_read_however_it_arrives),
        cmocka_unit_test(the_map_and_the_jitdump_of_one_process_agree),
        cmocka_unit_test(a_newline_in_a_name_makes_no_entry),
        cmocka_unit_test(glued_lines_holes_and_a_missing_newline),
        cmocka_unit_test(a_sample_between_two_owners_gets_neither_name),
        cmocka_unit_test(a_buffered_line_may_be_as_old_as_the_block_before_it),
        cmocka_unit_test(a_forgotten_owner_does_not_leave_its_samples_to_the_next),
        cmocka_unit_test(a_trim_keeps_only_the_last_owners),
        cmocka_unit_test(a_map_past_its_allowance_gives_no_stale_name),
        cmocka_unit_test(an_endless_line_is_refused),
        cmocka_unit_test(damage_costs_no_entry_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
