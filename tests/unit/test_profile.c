/* Labels and times on their way through merges, views, sorting and pprof. */
#include "tests/unit/support.h"

#include <inttypes.h>

#include "base/clock.h"
#include "userspace/formats/pprof.h"
#include "userspace/formats/writers.h"
#include "userspace/profile/view.h"

#define START SECONDS(1798168200)

static bool is_any_label(const char *name)
{
    return true;
}

static void add_at(struct profile *profile, const char *function, const char *tid, uint64_t count, uint64_t amount,
                   uint64_t time)
{
    AUTO(frame_name_done) struct frame_name name = {0};
    struct profile_sample sample = {.count = count, .amount = amount};
    const struct label labels[] = {{LABEL_TID, tid}, {LABEL_SERVICE, "Shop"}};
    uint32_t id;
    text_add(&name.display, function);
    assert_int_equal(profile_add_function(profile, &name, &id), 0);
    assert_int_equal(stack_tree_descend(&profile->tree, &sample.stack, id), 0);
    assert_int_equal(profile_add_labels(profile, labels, COUNT_OF(labels), &sample.labels), 0);
    assert_int_equal(time ? profile_add_sample_at(profile, sample, time) : profile_add_sample(profile, sample), 0);
}

/* One seed gives the same stacks and weights, with or without thread ids and times. */
static struct profile random_profile(uint64_t seed, enum event_kind kind, uint64_t period, bool is_detailed)
{
    static const char *const functions[] = {"A", "B", "C", "D", "E"};
    static const char *const tids[] = {"7", "8", "9"};
    struct profile profile = {.event = kind, .start = START, .end = START + SECONDS(2), .period = period};
    for (unsigned i = 0; i < 300; i++) {
        const char *function = functions[random_below(&seed, COUNT_OF(functions))];
        const char *tid = tids[random_below(&seed, COUNT_OF(tids))];
        const uint64_t count = kind == EVENT_WALL ? 1 + random_below(&seed, 4) : 1;
        const uint64_t amount = period ? count * period : random_below(&seed, MIB);
        const uint64_t time = START - MILLISECONDS(50) + random_below(&seed, SECONDS(2));
        add_at(&profile, function, is_detailed ? tid : NULL, count, amount, is_detailed ? time : 0);
    }
    return profile;
}

/* Stands for what was seen when, in whatever order. It checks too that the moments add up to the samples. */
static uint64_t digest(const struct profile *profile)
{
    AUTO_FREE struct profile_sample *sums = calloc(profile->samples.count + 1, sizeof(*sums));
    uint64_t result = 0;
    assert_non_null(sums);
    ARRAY_FOREACH(moment, &profile->moments) {
        const struct profile_sample *sample = &profile->samples.items[moment->sample];
        AUTO_TEXT struct text line = {0};
        text_printf(&line, "%s %s %" PRIu64 " %" PRIu64,
                    profile_string(profile, profile_leaf(profile, sample->stack)->name),
                    profile_label(profile, sample->labels, LABEL_TID), moment->time, moment->amount);
        result += hash_bytes(line.bytes, line.length, 0);
        sums[moment->sample].count += moment->count;
        sums[moment->sample].amount += moment->amount;
    }
    for (size_t i = 0; i < profile->samples.count; i++) {
        assert_int_equal(sums[i].count, profile->samples.items[i].count);
        assert_int_equal(sums[i].amount, profile->samples.items[i].amount);
    }
    return result;
}

static void labels_come_in_any_order(void **state)
{
    AUTO(profile_done) struct profile profile = {0};
    const struct label one[] = {{"zone", "a"}, {LABEL_PID, "1"}, {"empty", ""}, {"area", "b"}};
    const struct label same[] = {{"area", "b"}, {"zone", "a"}, {LABEL_POD, NULL}, {LABEL_PID, "1"}};
    uint32_t ids[3];
    assert_int_equal(profile_add_labels(&profile, one, COUNT_OF(one), &ids[0]), 0);
    assert_int_equal(profile_add_labels(&profile, same, COUNT_OF(same), &ids[1]), 0);
    assert_int_equal(profile_add_labels(&profile, same, 2, &ids[2]), 0);
    assert_int_equal(ids[0], ids[1]);
    assert_int_not_equal(ids[0], ids[2]);
    assert_string_equal(profile_label(&profile, ids[0], "zone"), "a");
    assert_null(profile_find_label(&profile, ids[0], "empty"));
    static const struct label many[LABEL_MAX_PER_SAMPLE + 1];
    assert_int_equal(profile_add_labels(&profile, many, COUNT_OF(many), ids), -E2BIG);
}

static void times_follow_their_samples(void **state)
{
    AUTO(profile_done) struct profile profile = random_profile(1, EVENT_WALL, 1000, true);
    AUTO(profile_done) struct profile other = random_profile(2, EVENT_WALL, 1700, true);
    AUTO(profile_done) struct profile shown = {0};
    AUTO_TEXT struct text why = {0};
    const uint64_t both = digest(&profile) + digest(&other);
    assert_int_equal(profile_merge(&profile, &other, &why), 0);
    assert_int_equal(digest(&profile), both);
    assert_int_equal(
        view_apply(&profile, &(struct view_options){.keeps_label = is_any_label, .keeps_times = true}, &shown, &why),
        0);
    assert_int_equal(digest(&shown), both);
    assert_int_equal(profile_sort_samples(&shown), 0);
    assert_int_equal(digest(&shown), both);

    AUTO(profile_done) struct profile untimed = random_profile(3, EVENT_WALL, 1000, false);
    assert_int_equal(profile_merge(&profile, &untimed, &why), 0);
    assert_int_equal(profile.moments.count, 0);
}

static void what_is_out_of_focus_takes_its_times_along(void **state)
{
    AUTO(profile_done) struct profile profile = {0};
    AUTO(profile_done) struct profile expected = {0};
    AUTO(profile_done) struct profile shown = {0};
    AUTO(pattern_done) struct pattern focus = {0};
    AUTO_TEXT struct text why = {0};
    add_at(&profile, "Out", "1", 1, 10, START + 1);
    add_at(&profile, "In", "1", 1, 10, START + 2);
    add_at(&expected, "In", NULL, 1, 10, START + 2);
    assert_int_equal(pattern_add(&focus, "In", &why), 0);
    assert_int_equal(view_apply(&profile, &(struct view_options){.focus = &focus, .keeps_times = true}, &shown, &why),
                     0);
    assert_int_equal(digest(&shown), digest(&expected));
}

static void every_kind_survives_pprof_alone_and_with_the_others(void **state)
{
    AUTO(bundle_done) struct bundle written = {0};
    const struct profile *profiles[EVENT_KIND_COUNT];
    size_t total = 0;
    EVENT_FOREACH(kind, ~EVENT_BIT(EVENT_UNKNOWN)) {
        written.profiles[kind] =
            random_profile(5 + kind, kind, event_kinds_have_rate(EVENT_BIT(kind)) ? 1000 + kind : 0, true);
        written.profiles[kind].end += kind;
        assert_int_equal(profile_add_comment(&written.profiles[kind], event_kinds[kind].title), 0);
        profiles[total++] = &written.profiles[kind];
    }
    for (size_t first = 0; first < total; first++) {
        for (size_t count = 1; first + count <= total; count++) {
            AUTO_TEXT struct text file = {0};
            AUTO_TEXT struct text again = {0};
            AUTO_TEXT struct text why = {0};
            AUTO(bundle_done) struct bundle read = {0};
            const struct profile *copies[EVENT_KIND_COUNT];
            assert_int_equal(pprof_pack(profiles + first, count, &file), 0);
            assert_int_equal(pprof_read(cursor_over(file.bytes, file.length), &read, &why), 0);
            assert_int_equal(__builtin_popcount(read.kinds), count);
            for (size_t i = 0; i < count; i++) {
                const struct profile *original = profiles[first + i];
                const struct profile *copy = copies[i] = &read.profiles[original->event];
                assert_int_equal(digest(copy), digest(original));
                assert_int_equal(profile_count_samples(copy), profile_count_samples(original));
                assert_int_equal(copy->period, original->period);
                assert_int_equal(copy->end, original->end);
                assert_int_equal(copy->comments.count, 1);
                assert_string_equal(profile_string(copy, copy->comments.items[0]), event_kinds[original->event].title);
            }
            assert_int_equal(pprof_pack(copies, count, &again), 0);
            assert_int_equal(again.length, file.length);
            assert_memory_equal(again.bytes, file.bytes, file.length);
        }
    }
}

/* The text and the page of two rates merged, where counts are rounded. */
static char *write_merged(uint64_t seed, bool is_detailed)
{
    AUTO(profile_done) struct profile profile = random_profile(seed, EVENT_CPU, 1000, is_detailed);
    AUTO(profile_done) struct profile other = random_profile(seed + 1, EVENT_CPU, 1400, is_detailed);
    AUTO(profile_done) struct profile shown = {0};
    AUTO(exhibit_done) struct exhibit exhibit = {0};
    AUTO_TEXT struct text why = {0};
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    assert_int_equal(profile_merge(&profile, &other, &why), 0);
    assert_int_equal(view_apply(&profile, &(struct view_options){.keeps_label = label_is_of_process}, &shown, &why), 0);
    assert_int_equal(exhibit_init(&exhibit, &shown), 0);
    assert_int_equal(text_report_write(&exhibit, 1, out), 0);
    assert_int_equal(page_write(&exhibit, 1, out), 0);
    assert_int_equal(fclose(out), 0);
    return text;
}

static void thread_ids_and_times_change_no_report(void **state)
{
    for (uint64_t seed = 20; seed < 30; seed++) {
        AUTO_FREE char *plain = write_merged(seed, false);
        AUTO_FREE char *detailed = write_merged(seed, true);
        assert_string_equal(detailed, plain);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_come_in_any_order),
        cmocka_unit_test(times_follow_their_samples),
        cmocka_unit_test(what_is_out_of_focus_takes_its_times_along),
        cmocka_unit_test(every_kind_survives_pprof_alone_and_with_the_others),
        cmocka_unit_test(thread_ids_and_times_change_no_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
