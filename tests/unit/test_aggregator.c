/* The aggregator, on stacks of made-up frames. */
#include "tests/unit/support.h"

#include <stdio.h>

#include "base/clock.h"
#include "userspace/stacks/aggregator.h"

#define CPU EVENT_BIT(EVENT_CPU)
#define WALL EVENT_BIT(EVENT_WALL)
#define ALLOC EVENT_BIT(EVENT_ALLOC)
#define WALL_OFFSET 5000

struct bench {
    struct aggregator aggregator;
    struct frame frames[26];
    struct stack stack;
    struct bundle bundle;
    uint32_t process;
};

static void describe_letter(const struct frame *frame, struct frame_name *name)
{
    text_add_char(&name->display, (char)('a' + frame->key));
}

static void bench_init(struct bench *bench, bool keeps_details)
{
    *bench = (struct bench){
        .aggregator.options = {CPU | WALL | ALLOC, 100, keeps_details, keeps_details, WALL_OFFSET, keeps_details}};
    for (size_t i = 0; i < COUNT_OF(bench->frames); i++)
        bench->frames[i] = (struct frame){.describe = describe_letter, .key = i};
}

static void bench_done(struct bench *bench)
{
    aggregator_done(&bench->aggregator);
    bundle_done(&bench->bundle);
    ARRAY_DONE(&bench->stack.user.frames);
}

/* `letters` are the frames from the root; NULL for a sample without a stack. */
static void add(struct bench *bench, const char *letters, struct sample sample)
{
    static const struct sample_record running = {.state = THREAD_RUNNING};
    static const struct sample_record blocked = {.state = THREAD_BLOCKED};
    bench->stack.user.frames.count = 0;
    for (size_t i = letters ? strlen(letters) : 0; i-- > 0;)
        assert_int_equal(ARRAY_PUSH(&bench->stack.user.frames, &bench->frames[letters[i] - 'a']), 0);
    sample.record = sample.kinds == WALL ? &blocked : &running;
    sample.thread_name = "worker";
    aggregator_add(&bench->aggregator, bench->process, &sample, letters ? &bench->stack : NULL);
}

static size_t list_labels(void *context, uint32_t process, struct label labels[AGGREGATOR_MAX_PROCESS_LABELS])
{
    labels[0] = (struct label){LABEL_PID, "7"};
    labels[1] = (struct label){"colour", "red"};
    return 2;
}

static void collect(struct bench *bench)
{
    bundle_done(&bench->bundle);
    assert_int_equal(aggregator_name(&bench->aggregator, list_labels, NULL), 0);
    aggregator_collect(&bench->aggregator, 1, 2, &bench->bundle);
}

static void add_stack(const struct profile *profile, uint32_t node, struct text *out) // NOLINT(misc-no-recursion)
{
    if (node == 0)
        return;
    add_stack(profile, stack_tree_node(&profile->tree, node).parent, out);
    text_add(out, profile_string(profile, profile_leaf(profile, node)->name));
}

/* Each sample reads `STACK=COUNT/AMOUNT `. */
static void assert_samples(const struct bench *bench, enum event_kind kind, const char *expected)
{
    const struct profile *profile = &bench->bundle.profiles[kind];
    AUTO_TEXT struct text found = {0};
    ARRAY_FOREACH(sample, &profile->samples) {
        add_stack(profile, sample->stack, &found);
        text_printf(&found, "=%ju/%ju ", (uintmax_t)sample->count, (uintmax_t)sample->amount);
    }
    assert_string_equal(text_string(&found), expected);
}

static void each_kind_gets_only_its_own_samples_and_frames(void **state)
{
    AUTO(bench_done) struct bench bench;
    bench_init(&bench, false);
    add(&bench, "ab", (struct sample){SAMPLE_COPIED, CPU | WALL, .tid = 1, .count = 1});
    add(&bench, "ab", (struct sample){SAMPLE_COPIED, CPU | WALL, .tid = 2, .count = 1});
    add(&bench, "ac", (struct sample){SAMPLE_COPIED, WALL, .tid = 3, .count = 4});
    add(&bench, "ad", (struct sample){SAMPLE_WALKED, ALLOC, .count = 1, .amount = 99});
    collect(&bench);
    assert_samples(&bench, EVENT_CPU, "ab=2/20000000 ");
    assert_samples(&bench, EVENT_WALL, "ab=2/20000000 ac=4/40000000 ");
    assert_samples(&bench, EVENT_ALLOC, "ad=1/99 ");
    assert_int_equal(bench.bundle.profiles[EVENT_CPU].functions.count, 2);
    assert_int_equal(bench.bundle.profiles[EVENT_CPU].moments.count, 0);
    assert_string_equal(profile_label(&bench.bundle.profiles[EVENT_CPU], 0, "colour"), "red");
    assert_int_equal(bench.frames[0].mark, 0);
}

static void a_repeat_counts_for_the_last_wait_of_its_thread_or_is_lost(void **state)
{
    AUTO(bench_done) struct bench bench;
    bench_init(&bench, false);
    bench.stack.user.is_inexact = true;
    add(&bench, "a", (struct sample){SAMPLE_COPIED, WALL, .tid = 1, .count = 1});
    bench.stack.user.is_inexact = false;
    add(&bench, "b", (struct sample){SAMPLE_COPIED, CPU | WALL, .tid = 1, .count = 1});
    add(&bench, NULL, (struct sample){SAMPLE_REPEATED, WALL, .tid = 1, .count = 2});
    add(&bench, NULL, (struct sample){SAMPLE_REPEATED, WALL, .tid = 2, .count = 5});
    collect(&bench);
    assert_samples(&bench, EVENT_WALL, "a=3/30000000 b=1/10000000 ");
    assert_int_equal(bench.bundle.profiles[EVENT_WALL].quality.lost, 5);
    assert_int_equal(bench.bundle.profiles[EVENT_WALL].quality.inexact, 3);
    assert_int_equal(bench.bundle.profiles[EVENT_CPU].quality.lost, 0);

    add(&bench, NULL, (struct sample){SAMPLE_REPEATED, WALL, .tid = 1, .count = 1});
    collect(&bench);
    assert_samples(&bench, EVENT_WALL, "");
    assert_int_equal(bench.bundle.profiles[EVENT_WALL].quality.lost, 1);
}

static void losses_and_cuts_are_counted_and_explained(void **state)
{
    AUTO(bench_done) struct bench bench;
    bench_init(&bench, false);
    add(&bench, NULL, (struct sample){SAMPLE_LOST, ALLOC, .count = 3, .amount = 300});
    add(&bench, "", (struct sample){SAMPLE_COPIED, CPU, .count = 1});
    bench.stack.user.cut = CUT_NO_TABLE;
    add(&bench, "a", (struct sample){SAMPLE_COPIED, CPU, .count = 1});
    collect(&bench);
    assert_samples(&bench, EVENT_CPU,
                   "[truncated][cut] no frames reported=1/10000000 [truncated][cut] no unwind tablea=1/10000000 ");
    assert_int_equal(bench.bundle.profiles[EVENT_CPU].quality.truncated, 2);
    assert_int_equal(bench.bundle.profiles[EVENT_ALLOC].quality.lost, 3);
    assert_int_equal(bench.bundle.profiles[EVENT_ALLOC].quality.missing_bytes, 300);
}

static void times_and_tids_outlast_an_early_naming(void **state)
{
    AUTO(bench_done) struct bench bench;
    bench_init(&bench, true);
    add(&bench, "a", (struct sample){SAMPLE_COPIED, CPU, 10, .tid = 1, .count = 1});
    add(&bench, "a", (struct sample){SAMPLE_COPIED, CPU, 20, .tid = 2, .count = 1});
    assert_int_equal(aggregator_name(&bench.aggregator, list_labels, NULL), 0);
    add(&bench, "a", (struct sample){SAMPLE_COPIED, CPU, 30, .tid = 1, .count = 1});
    collect(&bench);
    assert_samples(&bench, EVENT_CPU, "a=2/20000000 a=1/10000000 ");
    const struct profile *profile = &bench.bundle.profiles[EVENT_CPU];
    assert_int_equal(profile->moments.count, 3);
    for (size_t i = 0; i < profile->moments.count; i++) {
        const struct profile_moment *moment = &profile->moments.items[i];
        assert_int_equal(moment->time, WALL_OFFSET + 10 * (i + 1));
        assert_string_equal(profile_label(profile, profile->samples.items[moment->sample].labels, LABEL_TID),
                            i == 1 ? "2" : "1");
    }
}

static void a_late_look_is_spread_over_the_time_since_the_last(void **state)
{
    AUTO(bench_done) struct bench bench;
    bench_init(&bench, true);
    add(&bench, "a", (struct sample){SAMPLE_COPIED, WALL, SECONDS(9), .tid = 1, .count = 50});
    collect(&bench);
    const struct profile *profile = &bench.bundle.profiles[EVENT_WALL];
    assert_int_equal(profile->moments.count, 3);
    for (size_t i = 0; i < profile->moments.count; i++) {
        assert_int_equal(profile->moments.items[i].time, WALL_OFFSET + MILLISECONDS(MIN(8700 + 200 * i, 9000)));
        assert_int_equal(profile->moments.items[i].count, i < 2 ? 20 : 10);
    }
}

static void past_the_limit_there_are_all_samples_and_no_times(void **state)
{
    AUTO(bench_done) struct bench bench;
    bench_init(&bench, true);
    add(&bench, "a", (struct sample){SAMPLE_COPIED, WALL, .tid = 1, .count = 1});
    for (size_t i = 0; i < AGGREGATOR_MAX_MOMENTS + 1; i++)
        add(&bench, NULL, (struct sample){SAMPLE_REPEATED, WALL, .tid = 1, .count = 1});
    collect(&bench);
    assert_int_equal(profile_count_samples(&bench.bundle.profiles[EVENT_WALL]), AGGREGATOR_MAX_MOMENTS + 2);
    assert_int_equal(bench.bundle.profiles[EVENT_WALL].moments.count, 0);
}

static void a_repeat_has_the_request_and_the_chain_of_the_wait(void **state)
{
    for (int keeps_traces = 0; keeps_traces <= 1; keeps_traces++) {
        AUTO(bench_done) struct bench bench;
        bench_init(&bench, keeps_traces);
        bench.stack.request = (struct sample_request){"GET /a", "t1", "s1"};
        bench.stack.has_chain = true;
        add(&bench, "a", (struct sample){SAMPLE_COPIED, WALL, .tid = 1, .count = 1});
        bench.stack.request = (struct sample_request){0};
        bench.stack.has_chain = false;
        bench.stack.lacks_chain = true;
        add(&bench, "a", (struct sample){SAMPLE_COPIED, WALL, .tid = 2, .count = 1});
        add(&bench, NULL, (struct sample){SAMPLE_REPEATED, WALL, .tid = 1, .count = 2});
        collect(&bench);
        const struct profile *profile = &bench.bundle.profiles[EVENT_WALL];
        assert_samples(&bench, EVENT_WALL, "a=3/30000000 a=1/10000000 ");
        assert_string_equal(profile_label(profile, profile->samples.items[0].labels, LABEL_ENDPOINT), "GET /a");
        assert_string_equal(profile_label(profile, profile->samples.items[0].labels, LABEL_SPAN),
                            keeps_traces ? "s1" : "");
        assert_int_equal(profile_count_labelled(profile, LABEL_TRACE), keeps_traces ? 3 : 0);
        assert_int_equal(profile->quality.chained, 3);
        assert_int_equal(profile->quality.misfits, 1);
        assert_int_equal(profile->quality.without_trace, 0);
    }
}

static void add_in_request(struct bench *bench, unsigned number)
{
    char text[16];
    (void)snprintf(text, sizeof(text), "%u", number);
    bench->stack.request = (struct sample_request){text, text, text};
    add(bench, "a", (struct sample){SAMPLE_COPIED, CPU, .tid = 1, .count = 1});
    bench->stack.request = (struct sample_request){0};
}

static void past_its_bound_a_label_is_left_out_and_counted_until_the_next_profile(void **state)
{
    AUTO(bench_done) struct bench bench;
    bench_init(&bench, true);
    const struct profile *profile = &bench.bundle.profiles[EVENT_CPU];
    for (unsigned i = 0; i < AGGREGATOR_MAX_TRACES; i++)
        add_in_request(&bench, i);
    assert_int_equal(aggregator_name(&bench.aggregator, list_labels, NULL), 0);
    add_in_request(&bench, AGGREGATOR_MAX_TRACES);
    add_in_request(&bench, 0);
    collect(&bench);
    assert_int_equal(profile_count_labelled(profile, LABEL_ENDPOINT), AGGREGATOR_MAX_PROCESS_ENDPOINTS + 1);
    assert_int_equal(profile_count_labelled(profile, LABEL_SPAN), AGGREGATOR_MAX_TRACES + 1);
    assert_int_equal(profile->quality.without_endpoint, AGGREGATOR_MAX_TRACES + 1 - AGGREGATOR_MAX_PROCESS_ENDPOINTS);
    assert_int_equal(profile->quality.without_trace, 1);

    add_in_request(&bench, AGGREGATOR_MAX_TRACES);
    collect(&bench);
    assert_string_equal(profile_label(profile, 0, LABEL_ENDPOINT), "100000");
    assert_int_equal(profile->quality.without_endpoint + profile->quality.without_trace, 0);
}

static void one_process_cannot_use_up_the_endpoints_of_the_others(void **state)
{
    AUTO(bench_done) struct bench bench;
    bench_init(&bench, false);
    for (unsigned i = 0; i < 2 * AGGREGATOR_MAX_ENDPOINTS; i++)
        add_in_request(&bench, i);
    for (bench.process = 1; bench.process <= AGGREGATOR_MAX_ENDPOINTS; bench.process++)
        add_in_request(&bench, 2 * AGGREGATOR_MAX_ENDPOINTS + bench.process);
    collect(&bench);
    assert_int_equal(profile_count_labelled(&bench.bundle.profiles[EVENT_CPU], LABEL_ENDPOINT),
                     AGGREGATOR_MAX_ENDPOINTS);
    assert_string_equal(
        profile_label(&bench.bundle.profiles[EVENT_CPU], AGGREGATOR_MAX_PROCESS_ENDPOINTS + 1, LABEL_ENDPOINT),
        "20001");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_gets_only_its_own_samples_and_frames),
        cmocka_unit_test(a_repeat_counts_for_the_last_wait_of_its_thread_or_is_lost),
        cmocka_unit_test(losses_and_cuts_are_counted_and_explained),
        cmocka_unit_test(times_and_tids_outlast_an_early_naming),
        cmocka_unit_test(a_late_look_is_spread_over_the_time_since_the_last),
        cmocka_unit_test(past_the_limit_there_are_all_samples_and_no_times),
        cmocka_unit_test(a_repeat_has_the_request_and_the_chain_of_the_wait),
        cmocka_unit_test(past_its_bound_a_label_is_left_out_and_counted_until_the_next_profile),
        cmocka_unit_test(one_process_cannot_use_up_the_endpoints_of_the_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
