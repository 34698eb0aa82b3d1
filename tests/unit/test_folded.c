#include "tests/unit/support.h"

#include "userspace/formats/writers.h"
#include "userspace/profile/view.h"

/* `stack` has its frames between bars. One in brackets is a native frame without a symbol. */
static void add(struct profile *profile, const char *thread, const char *stack, uint64_t count)
{
    AUTO_FREE char *copy = strdup(stack);
    char *rest = copy;
    uint32_t node = 0;
    uint32_t id;
    for (const char *frame; (frame = strsep(&rest, "|"));) {
        AUTO(frame_name_done) struct frame_name name = {.kind = FRAME_NATIVE, .is_placeholder = frame[0] == '['};
        text_add(&name.display, frame);
        text_printf(&name.raw, "%s()", frame);
        assert_int_equal(profile_add_function(profile, &name, &id), 0);
        assert_int_equal(stack_tree_descend(&profile->tree, &node, id), 0);
    }
    assert_int_equal(profile_add_labels(profile, &(struct label){LABEL_THREAD, thread}, 1, &id), 0);
    assert_int_equal(profile_add_sample(profile, (struct profile_sample){id, node, count, 0}), 0);
}

static void assert_folded(const struct profile *profile, struct view_options options, const char *expected)
{
    AUTO(profile_done) struct profile shown = {0};
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    AUTO_TEXT struct text why = {0};
    assert_int_equal(view_apply(profile, &options, &shown, &why), 0);
    AUTO(exhibit_done) struct exhibit exhibit;
    assert_int_equal(exhibit_init(&exhibit, &shown), 0);
    assert_int_equal(folded_write(&exhibit, 1, out), 0);
    assert_int_equal(fclose(out), 0);
    assert_string_equal(text, expected);
}

static void lines_are_merged_and_in_byte_order(void **state)
{
    AUTO(profile_done) struct profile profile = {0};
    assert_folded(&profile, (struct view_options){0}, "");
    add(&profile, "b", "A|C", 1);
    add(&profile, "a", "A.B", 2);
    add(&profile, "a", "A", 3);
    add(&profile, "a", "A|C", 5000000000);
    add(&profile, NULL, "Az", 4);
    assert_folded(&profile, (struct view_options){0}, "A 3\nA.B 2\nA;C 5000000001\nAz 4\n");
    assert_folded(&profile, (struct view_options){.roots = {LABEL_THREAD}, .root_count = 1},
                  "[unknown];Az 4\na;A 3\na;A.B 2\na;A;C 5000000000\nb;A;C 1\n");
}

static void each_name_stays_one_frame(void **state)
{
    AUTO(profile_done) struct profile profile = {0};
    add(&profile, "", "a;b|two\nlines|Größe|worker 12|v 1.5\n", 1);
    add(&profile, "", "a:b|two lines|Größe|worker_12|v_1.5", 2);
    assert_folded(&profile, (struct view_options){0}, "a:b;two lines;Größe;worker_12;v_1.5 3\n");
}

static void only_runs_without_symbols_collapse(void **state)
{
    AUTO(profile_done) struct profile profile = {0};
    add(&profile, "", "f|f|[a]|[a]|[a]|[b]|[a]", 1);
    assert_folded(&profile, (struct view_options){0}, "f;f;[a];[b];[a] 1\n");
    assert_folded(&profile, (struct view_options){.has_raw_names = true}, "f();f();[a]();[a]();[a]();[b]();[a]() 1\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_merged_and_in_byte_order),
        cmocka_unit_test(each_name_stays_one_frame),
        cmocka_unit_test(only_runs_without_symbols_collapse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
