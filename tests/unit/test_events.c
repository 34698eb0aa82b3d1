#include "tests/unit/support.h"

#include <stdio.h>
#include <sys/stat.h>

#include "ipc/gc_events.h"
#include "symbolizer/assembly/debug_info.h"
#include "userspace/process/memory_room.h"
#include "userspace/process/memory_use.h"
#include "userspace/profile/retention.h"

static void only_pauses_for_collections_count(void **state)
{
    static const struct {
        uint32_t id, reason;
        uint64_t thread, time;
    } events[] = {{9, 1, 1, 100}, {9, 0, 2, 110},  {3, 0, 1, 130}, {3, 0, 2, 900},
                  {3, 0, 1, 950}, {9, 6, 2, 1000}, {3, 0, 2, 1005}};
    AUTO(gc_summary_done) struct gc_summary summary = {0};
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        const struct nettrace_event event = {events[i].id, events[i].thread, events[i].time,
                                             .payload = cursor_over(&events[i].reason, 4)};
        assert_int_equal(gc_summary_add(&summary, &event), 0);
    }
    assert_int_equal(summary.total_pause, 35);
    assert_int_equal(summary.longest_pause, 30);
}

/* Objects of two or many types in turn, each holding the next. */
static size_t depth_of_chain(uint32_t type_count)
{
    AUTO(heap_dump_done) struct heap_dump dump = {0};
    AUTO(profile_done) struct profile profile = {0};
    for (uint32_t i = 0; i < 1000; i++) {
        char name[16];
        uint32_t name_id;
        (void)snprintf(name, sizeof(name), "T%u", i % type_count);
        assert_int_equal(string_table_intern(&dump.names, name, &name_id), 0);
        assert_int_equal(ARRAY_PUSH(&dump.type_names, name_id), 0);
        assert_int_equal(ARRAY_PUSH(&dump.objects, (struct heap_object){8 + 8 * i, 24, i & 0xffff, i + 1}), 0);
        assert_int_equal(ARRAY_PUSH(&dump.edges, 16 + 8 * i), 0);
    }
    assert_int_equal(ARRAY_PUSH(&dump.roots, (struct heap_root){.address = 8}), 0);
    assert_int_equal(retention_add(&dump, true, NULL, 0, &profile), 0);
    uint64_t bytes = 0;
    size_t deepest = 0;
    ARRAY_FOREACH(sample, &profile.samples) {
        size_t depth = 0;
        for (uint32_t node = sample->stack; node; node = stack_tree_node(&profile.tree, node).parent)
            depth++;
        deepest = MAX(deepest, depth);
        bytes += sample->amount;
    }
    assert_int_equal(bytes, 24000);
    return deepest;
}

static void long_chains_make_short_paths(void **state)
{
    assert_int_equal(depth_of_chain(1), 2);
    assert_int_equal(depth_of_chain(2), 4);
    assert_int_equal(depth_of_chain(1000), 101);
}

static void code_of_no_il_has_no_line(void **state)
{
    /* Four entries: the prologue at 0, IL 2 at 4, no IL at 8, and an epilogue at 12. */
    const struct cursor bounds = BYTES("\x04\x01\x54\x40\x02\x04\x00");
    uint32_t il_offset;
    assert_true(debug_info_find(bounds, false, 3, &il_offset) && il_offset == 0);
    assert_true(debug_info_find(bounds, false, 7, &il_offset) && il_offset == 2);
    assert_false(debug_info_find(bounds, false, 8, &il_offset));
    assert_false(debug_info_find(cursor_over(bounds.at, 2), false, 7, &il_offset));
}

static void put_file(const char *folder, const char *name, const char *content)
{
    AUTO_TEXT struct text path = {0};
    text_printf(&path, "%s/%s", folder, name);
    if (!content) {
        assert_int_equal(mkdir(path.bytes, 0700), 0);
        return;
    }
    FILE *out = fopen(path.bytes, "we");
    assert_true(out && fputs(content, out) >= 0 && fclose(out) == 0);
}

static void the_tightest_cgroup_decides_the_room(void **state)
{
    const char *mount = path_from_environment("SCRATCH");
    static const char *const files[][2] = {
        {"pod", NULL},
        {"pod/app", NULL},
        {"pod/app/memory.max", "max\n"},
        {"pod/memory.max", "1000\n"},
        {"pod/memory.current", "900\n"},
        {"pod/memory.stat", "anon 5\ninactive_file 200\n"},
        {"memory", NULL},
        {"memory/memory.limit_in_bytes", "70\n"},
        {"memory/memory.usage_in_bytes", "80\n"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        put_file(mount, files[i][0], files[i][1]);
    assert_int_equal(memory_room_in_cgroups("0::/pod/app\n", mount), 300);
    assert_int_equal(memory_room_in_cgroups("3:memory:/\n0::/pod\n", mount), 0);
    assert_int_equal(memory_room_in_cgroups("2:cpu:/pod\n0::/\n", mount), UINT64_MAX);
}

static void resident_memory_is_divided_by_the_collectors_range(void **state)
{
    static const char smaps[] = "1000-9000 rw-p 0 00:00 0\nRss: 1024 kB\nAnonymous: 1024 kB\n"
                                "a000-b000 rw-p 0 00:00 0 [heap]\nRss: 2048 kB\nAnonymous: 2048 kB\n"
                                "c000-d000 rw-p 0 08:01 7 /a.so\nRss: 5120 kB\nAnonymous: 1024 kB\nAnonHugePages: 9 kB";
    AUTO(profile_done) struct profile profile = {0};
    AUTO_TEXT struct text text = {0};
    const struct footprint known = memory_use_parse(smaps, (struct memory_range){0x2000, 0xa000});
    const struct footprint unknown = memory_use_parse(smaps, (struct memory_range){0});
    assert_int_equal(footprint_add_comment(&known, &profile), 0);
    const struct footprint saved = footprint_of_profile(&profile);
    footprint_describe(&saved, NULL, &text);
    assert_string_equal(text.bytes, "8.0 MB: GC heap 1.0 MB, native 3.0 MB, code and files 4.0 MB");
    text_clear(&text);
    footprint_describe(&unknown, &known, &text);
    assert_string_equal(text.bytes, "8.0 MB (+0.0): GC heap and native 4.0 MB, code and files 4.0 MB (+0.0)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_pauses_for_collections_count),
        cmocka_unit_test(long_chains_make_short_paths),
        cmocka_unit_test(code_of_no_il_has_no_line),
        cmocka_unit_test(the_tightest_cgroup_decides_the_room),
        cmocka_unit_test(resident_memory_is_divided_by_the_collectors_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
