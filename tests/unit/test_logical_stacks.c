/* Awaiting frames and the labels of requests, on their way through views, pprof and a window. A stack is written as in
 * folded text, with `~` before an awaiting frame. */
#include "tests/unit/support.h"

#include "userspace/formats/pprof.h"
#include "userspace/formats/writers.h"
#include "userspace/profile/category.h"
#include "userspace/profile/logical_stacks.h"
#include "userspace/profile/view.h"
#include "userspace/store/window_traces.h"

#define THREAD "start_thread;System.Threading.PortableThreadPool.WorkerThread.WorkerThreadStart"
#define DISPATCH "System.Threading.ThreadPoolWorkQueue.Dispatch"
#define POOL THREAD ";" DISPATCH ";" CONTEXT
#define CONTEXT "System.Threading.ExecutionContext.RunInternal"
#define BOX "System.Runtime.CompilerServices.AsyncTaskMethodBuilder<>.AsyncStateMachineBox<>.MoveNext"
#define START "System.Runtime.CompilerServices.AsyncMethodBuilderCore.Start"
#define LOOP "Microsoft.AspNetCore.Server.Kestrel.Core.Internal.Http.HttpProtocol.ProcessRequests"
#define ROUTING "Microsoft.AspNetCore.Routing.EndpointMiddleware.Invoke"
#define RESUMED "~" FRAME_RESUMED
#define STACKS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define SEED_COUNT 200

static const struct view_options logical = {.stacks = VIEW_STACKS_LOGICAL};
static const struct view_options physical = {.stacks = VIEW_STACKS_PHYSICAL};

static bool is_any_label(const char *name)
{
    return true;
}

static void add(struct profile *profile, const char *stack, uint64_t count, const struct label *labels,
                size_t label_count)
{
    AUTO_FREE char *words = strdup(stack);
    AUTO(frame_name_done) struct frame_name name = {0};
    struct profile_sample sample = {.count = count, .amount = count * 10};
    char *rest = words;
    for (const char *word; (word = strsep(&rest, ";"));) {
        frame_name_clear(&name);
        name.is_awaiting = word[0] == '~';
        text_add(&name.display, word + name.is_awaiting);
        category_guess_kind(&name);
        uint32_t id;
        assert_int_equal(profile_add_function(profile, &name, &id), 0);
        assert_int_equal(stack_tree_descend(&profile->tree, &sample.stack, id), 0);
    }
    assert_int_equal(profile_add_labels(profile, labels, label_count, &sample.labels), 0);
    assert_int_equal(profile_add_sample(profile, sample), 0);
}

static struct profile profile_of(const char *const *stacks)
{
    struct profile profile = {.event = EVENT_CPU, .period = 10};
    for (; *stacks; stacks++)
        add(&profile, *stacks, 1, NULL, 0);
    return profile;
}

static struct profile view_of(const struct profile *profile, const struct view_options *options)
{
    struct profile shown = {0};
    AUTO_TEXT struct text why = {0};
    assert_int_equal(view_apply(profile, options, &shown, &why), 0);
    return shown;
}

static char *print_with(int (*write)(const struct exhibit *, size_t, FILE *), const struct profile *profile,
                        const struct view_options *options)
{
    AUTO(profile_done) struct profile shown = view_of(profile, options);
    AUTO(exhibit_done) struct exhibit exhibit;
    assert_int_equal(exhibit_init(&exhibit, &shown), 0);
    char *bytes;
    size_t size;
    FILE *out = open_memstream(&bytes, &size);
    assert_int_equal(write(&exhibit, 1, out), 0);
    assert_int_equal(fclose(out), 0);
    return bytes;
}

static void assert_view(const struct profile *profile, const struct view_options *options, const char *expected)
{
    AUTO_FREE char *found = print_with(folded_write, profile, options);
    assert_string_equal(found, expected);
}

static void assert_same_view(const struct profile *one, const struct profile *other, const struct view_options *options)
{
    AUTO_FREE char *expected = print_with(folded_write, one, options);
    assert_view(other, options, expected);
}

static void assert_logical(const char *const *stacks, const char *expected)
{
    AUTO(profile_done) struct profile profile = profile_of(stacks);
    assert_view(&profile, &logical, expected);
}

/* What is read from the file that a view of the profile is saved in. */
static struct profile saved(const struct profile *profile, const struct view_options *options)
{
    AUTO(profile_done) struct profile shown = view_of(profile, options);
    AUTO_TEXT struct text file = {0};
    AUTO_TEXT struct text why = {0};
    struct profile again = {0};
    assert_int_equal(pprof_pack((const struct profile *[]){&shown}, 1, &file), 0);
    assert_int_equal(pprof_merge(cursor_over(file.bytes, file.length), NULL, NULL, &again, &why), 0);
    return again;
}

static void a_handler_is_one_box_before_and_after_its_await(void **state)
{
    assert_logical(STACKS(POOL ";~" LOOP ";" RESUMED ";" LOOP ";" ROUTING ";[dynamic] lambda_method;A.Get;" START
                               ";A.Get;A.Parse",
                          POOL ";Net.Accept;" START ";" LOOP ";" ROUTING ";A.Get;A.Parse",
                          POOL ";~" LOOP ";~" ROUTING ".Awaited;" RESUMED ";A.Get;A.Render"),
                   LOOP ";A.Get;A.Parse 2\n" LOOP ";A.Get;A.Render 1\n");
}

static void the_pipeline_stays_where_the_time_is_its_own_or_no_request_runs(void **state)
{
    assert_logical(STACKS(POOL ";" RESUMED ";" LOOP ";" ROUTING ";System.String.Concat", "A.Main;" ROUTING ";A.Get"),
                   "A.Main;" ROUTING ";A.Get 1\n" LOOP ";" ROUTING ";System.String.Concat 1\n");
}

static void a_method_that_hands_a_task_on_goes_only_between_two_that_await_each_other(void **state)
{
    assert_logical(STACKS(POOL ";~A.Get;" RESUMED ";B.Load", POOL ";" RESUMED ";A.Get;M.Send;M.Next;" START ";B.Load",
                          POOL ";" RESUMED ";A.Get;M.Send", POOL ";" RESUMED ";C.Other;M.Send;" START ";B.Load",
                          POOL ";" RESUMED ";A.Get;C.Other;B.Load"),
                   "A.Get;B.Load 2\nA.Get;C.Other;B.Load 1\nA.Get;M.Send 1\nC.Other;M.Send;B.Load 1\n");
}

static void neither_an_async_method_nor_what_leads_to_the_runtime_is_taken_for_a_go_between(void **state)
{
    assert_logical(
        STACKS("~A.Get;" RESUMED ";[libcoreclr.so]", "~A.Get;" RESUMED ";[dynamic]",
               "~A.Get;" RESUMED ";P.Pipe.GetResult", "~A.Get;" RESUMED ";[stub] Resume;B.Load",
               RESUMED ";A.Get;A.Sum;[libcoreclr.so]", RESUMED ";A.Get;A.Sum;[dynamic]",
               RESUMED ";A.Get;A.Sum;P.Pipe.GetResult", RESUMED ";A.Get;M.Send;B.Load",
               RESUMED ";A.Get;" START ";C.Cached;B.Load"),
        "A.Get;A.Sum;P.Pipe.GetResult 1\nA.Get;A.Sum;[dynamic] 1\nA.Get;A.Sum;[libcoreclr.so] 1\nA.Get;B.Load 2\n"
        "A.Get;C.Cached;B.Load 1\nA.Get;P.Pipe.GetResult 1\nA.Get;[dynamic] 1\nA.Get;[libcoreclr.so] 1\n");
}

static void recursion_keeps_its_depth_and_the_start_of_a_method_adds_none(void **state)
{
    assert_logical(STACKS(POOL ";~A.Walk;~A.Walk;" RESUMED ";A.Walk",
                          POOL ";" RESUMED ";A.Walk;A.Walk;" START ";A.Walk;" START ";A.Walk",
                          POOL ";" RESUMED ";B.Run;B.Send;B.Send;B.Send;" START ";B.Send", POOL ";" RESUMED ";B.Send",
                          "C.Sort;C.Sort"),
                   "A.Walk;A.Walk;A.Walk 2\nB.Run;B.Send 1\nB.Send 1\nC.Sort;C.Sort 1\n");
}

static void plumbing_stays_where_the_time_is_spent_in_it(void **state)
{
    assert_logical(STACKS(POOL ";" RESUMED ";A.Get;" START, POOL ";" RESUMED ";A.Get;" START ";[libcoreclr.so]",
                          THREAD ";" DISPATCH ";System.Collections.Queue.Take", POOL ";[stub] Resume;A.Job"),
                   "A.Get;" START " 1\nA.Get;" START ";[libcoreclr.so] 1\n" THREAD ";A.Job 1\n" THREAD ";" DISPATCH
                   ";System.Collections.Queue.Take 1\n");
}

static void a_method_that_was_resumed_is_not_under_its_callee_even_without_marks(void **state)
{
    assert_logical(STACKS(POOL ";" RESUMED ";B.Load;" BOX ";" CONTEXT ";A.Get;A.Render",
                          POOL ";" RESUMED ";B.Load;" BOX ";System.GC.KeepAlive"),
                   "A.Get;A.Render 1\nB.Load;" BOX ";System.GC.KeepAlive 1\n");
}

static void a_stack_is_truncated_only_if_the_cut_is_in_what_is_shown(void **state)
{
    assert_logical(
        STACKS("[truncated];[cut] why;" DISPATCH ";~A.Get;" RESUMED ";B.Load", "[truncated];[cut] why;B.Load"),
        "A.Get;B.Load 1\n[truncated];[cut] why;B.Load 1\n");
}

static void each_half_of_a_wait_for_a_lock_is_cut_by_itself(void **state)
{
    assert_logical(STACKS(POOL ";~A.Get;" RESUMED ";B.Load;" FRAME_HELD_BY ";" POOL ";~C.Put;" RESUMED ";B.Load",
                          POOL ";" LOOP ";A.Get;" FRAME_HELD_BY ";[truncated];" ROUTING ";B.Load"),
                   "A.Get;B.Load;[held by];C.Put;B.Load 1\n" LOOP ";A.Get;[held by];[truncated];" ROUTING
                   ";B.Load 1\n");
}

static void without_awaiting_frames_nothing_changes_unless_the_peer_has_them(void **state)
{
    AUTO(profile_done) struct profile plain = profile_of(STACKS(POOL ";" LOOP ";A.Get;M.Send;B.Load"));
    AUTO(profile_done) struct profile peer = profile_of(STACKS("~A.Get;" RESUMED ";B.Load"));
    assert_view(&plain, &logical, POOL ";" LOOP ";A.Get;M.Send;B.Load 1\n");
    assert_view(&plain, &(struct view_options){.stacks = VIEW_STACKS_LOGICAL, .peer = &peer}, LOOP ";A.Get;B.Load 1\n");
}

static void focus_and_hide_work_on_the_chosen_view(void **state)
{
    AUTO(profile_done) struct profile profile = profile_of(STACKS("P.Pool;~A.Get;" RESUMED ";B.Load", "P.Pool;B.Load"));
    AUTO(pattern_done) struct pattern get = {0};
    AUTO(pattern_done) struct pattern all = {0};
    AUTO_TEXT struct text why = {0};
    assert_int_equal(pattern_add(&get, "Get", &why), 0);
    assert_int_equal(pattern_add(&all, "Pool|Load|resumed", &why), 0);
    assert_view(&profile, &(struct view_options){.stacks = VIEW_STACKS_LOGICAL, .focus = &get}, "A.Get;B.Load 1\n");
    assert_view(&profile, &(struct view_options){.stacks = VIEW_STACKS_LOGICAL, .hide = &get},
                "B.Load 1\nP.Pool;B.Load 1\n");
    assert_view(&profile, &(struct view_options){.focus = &get}, "");
    assert_view(&profile, &(struct view_options){.stacks = VIEW_STACKS_BOTH, .focus = &get}, "");
    AUTO(profile_done)
    struct profile file = saved(&profile, &(struct view_options){.stacks = VIEW_STACKS_BOTH, .hide = &all});
    assert_view(&file, &physical, "[hidden] 2\n");
    assert_view(&file, &logical, "A.Get;[hidden] 1\n[hidden] 1\n");
}

static void raw_names_and_a_logical_file_mark_the_awaiting_frames(void **state)
{
    AUTO(profile_done)
    struct profile profile = profile_of(STACKS("~A.Get;" RESUMED ";B.Load", RESUMED ";A.Get;B.Load"));
    const char *const marked = "A.Get [awaiting];B.Load 1\nA.Get;B.Load 1\n";
    assert_view(&profile, &(struct view_options){.stacks = VIEW_STACKS_LOGICAL, .has_raw_names = true}, marked);
    AUTO(profile_done)
    struct profile file =
        saved(&profile, &(struct view_options){.stacks = VIEW_STACKS_LOGICAL, .marks = VIEW_MARKS_IN_RAW_NAMES});
    assert_view(&file, &physical, "A.Get;B.Load 2\n");
    assert_view(&file, &(struct view_options){.has_raw_names = true}, marked);
}

static void roots_that_were_saved_in_a_file_outlast_the_cut(void **state)
{
    AUTO(profile_done) struct profile profile = {.event = EVENT_CPU};
    add(&profile, POOL ";~A.Get;" RESUMED ";B.Load", 1, &(struct label){LABEL_SERVICE, "Shop"}, 1);
    AUTO(profile_done)
    struct profile file = saved(
        &profile,
        &(struct view_options){.stacks = VIEW_STACKS_BOTH, .roots = {LABEL_SERVICE, LABEL_ENDPOINT}, .root_count = 2});
    assert_view(&file, &logical, "Shop;[no endpoint];A.Get;B.Load 1\n");
}

static void a_filter_needs_each_label_to_match_one_of_its_patterns(void **state)
{
    AUTO(profile_done) struct profile profile = {.event = EVENT_CPU};
    add(&profile, "a", 1, (struct label[]){{LABEL_ENDPOINT, "GET /a/{id}"}, {LABEL_PID, "1"}}, 2);
    add(&profile, "b", 2, (struct label[]){{LABEL_ENDPOINT, "PUT /[b]"}, {LABEL_PID, "1"}}, 2);
    add(&profile, "c", 4, (struct label[]){{LABEL_ENDPOINT, "GET /c"}, {LABEL_PID, "2"}}, 2);
    add(&profile, "d", 9, &(struct label){LABEL_PID, "1"}, 1);
    assert_view(&profile, &(struct view_options){.filter = {{{LABEL_ENDPOINT, "*"}}, 1}}, "a 1\nb 2\nc 4\n");
    const struct view_options options = {
        .filter = {{{LABEL_ENDPOINT, "GET *"}, {LABEL_PID, "1"}, {LABEL_ENDPOINT, "PUT /[b]"}}, 3}};
    assert_view(&profile, &options, "a 1\nb 2\n");
    AUTO_FREE char *report =
        print_with(text_report_write, &profile, &(struct view_options){.keeps_label = is_any_label});
    assert_non_null(strstr(report, "\nEndpoints\n   samples     share\n"
                                   "         9     56.2%  [no endpoint]\n"
                                   "         4     25.0%  GET /c\n"));
}

/* Any frame may follow any other, as in a hostile file. `plain` gets the same stacks without the awaiting frames. */
static void add_random_stacks(uint64_t seed, struct profile *marked, struct profile *plain)
{
    static const char *const frames[] = {"A.A",     "B.B",         "C.C",         "~A.A",         "~B.B",
                                         (RESUMED), LOOP,          ("~" LOOP),    ROUTING,        ("~" ROUTING),
                                         START,     DISPATCH,      BOX,           "write",        "[stub] S",
                                         "[a.so]",  "[truncated]", FRAME_HELD_BY, "[await] timer"};
    static const char *const endpoints[] = {"GET /a", "GET /b", NULL};
    for (unsigned i = 0; i < 40; i++) {
        AUTO_TEXT struct text with = {0};
        AUTO_TEXT struct text without = {0};
        for (uint64_t depth = 1 + random_below(&seed, 12); depth > 0 || without.length == 0; depth -= depth > 0) {
            const char *frame = frames[random_below(&seed, COUNT_OF(frames))];
            text_printf(&with, ";%s", frame);
            if (frame[0] != '~')
                text_printf(&without, ";%s", frame);
        }
        const struct label label = {LABEL_ENDPOINT, endpoints[random_below(&seed, COUNT_OF(endpoints))]};
        const uint64_t count = 1 + random_below(&seed, 5);
        add(marked, text_string(&with) + 1, count, &label, 1);
        add(plain, text_string(&without) + 1, count, &label, 1);
    }
}

static void both_views_have_all_samples_and_the_physical_one_shows_no_mark(void **state)
{
    for (uint64_t seed = 1; seed <= SEED_COUNT; seed++) {
        AUTO(profile_done) struct profile marked = {.event = EVENT_CPU, .period = 10};
        AUTO(profile_done) struct profile plain = {.event = EVENT_CPU, .period = 10};
        add_random_stacks(seed, &marked, &plain);
        AUTO(profile_done) struct profile shown = view_of(&marked, &logical);
        assert_int_equal(profile_count_samples(&shown), profile_count_samples(&marked));
        assert_same_view(&marked, &plain, &physical);
        AUTO_FREE char *expected = print_with(folded_write, &plain, &physical);
        assert_view(&plain, &logical, expected);
    }
}

/* Whether the names of one stack are among those of another, in their order. */
static bool is_part_of(const struct profile *shown, uint32_t part, const struct profile *profile, uint32_t whole)
{
    for (; part && whole; whole = stack_tree_node(&profile->tree, whole).parent)
        if (strcmp(profile_string(shown, profile_leaf(shown, part)->name),
                   profile_string(profile, profile_leaf(profile, whole)->name)) == 0)
            part = stack_tree_node(&shown->tree, part).parent;
    return part == 0;
}

static void a_logical_stack_has_no_frame_that_the_sample_lacks(void **state)
{
    for (uint64_t seed = 1; seed <= SEED_COUNT; seed++) {
        AUTO(profile_done) struct profile marked = {.event = EVENT_CPU, .period = 10};
        AUTO(profile_done) struct profile plain = {.event = EVENT_CPU, .period = 10};
        add_random_stacks(seed, &marked, &plain);
        AUTO(logical_stacks_done) struct logical_stacks stacks = {0};
        assert_int_equal(logical_stacks_init(&stacks, &marked, NULL), 0);
        struct profile derived = marked;
        derived.tree = stacks.tree;
        ARRAY_FOREACH(sample, &marked.samples) {
            const uint32_t node = stacks.by_stack[sample->stack];
            const struct profile_function *last = profile_leaf(&marked, sample->stack);
            const bool ends_in_marker = last->is_awaiting && last->kind == FRAME_MARKER;
            uint32_t on_thread = sample->stack;
            while (profile_leaf(&marked, on_thread)->is_awaiting)
                on_thread = stack_tree_node(&marked.tree, on_thread).parent;
            if (ends_in_marker || !last->is_awaiting) /* self time stays where it is */
                assert_ptr_equal(profile_leaf(&derived, node), profile_leaf(&marked, on_thread));
            assert_true(is_part_of(&derived, ends_in_marker ? stack_tree_node(&derived.tree, node).parent : node,
                                   &marked, sample->stack));
        }
    }
}

static void a_saved_profile_gives_both_views(void **state)
{
    for (uint64_t seed = 1; seed <= SEED_COUNT; seed++) {
        AUTO(profile_done) struct profile marked = {.event = EVENT_CPU, .period = 10};
        AUTO(profile_done) struct profile plain = {.event = EVENT_CPU, .period = 10};
        add_random_stacks(seed, &marked, &plain);
        const struct view_options both = {.stacks = VIEW_STACKS_BOTH, .keeps_label = is_any_label};
        AUTO(profile_done) struct profile file = saved(&marked, &both);
        for (enum view_stacks stacks = VIEW_STACKS_PHYSICAL; stacks <= VIEW_STACKS_LOGICAL; stacks++)
            assert_same_view(&marked, &file,
                             &(struct view_options){.roots = {LABEL_ENDPOINT}, .root_count = 1, .stacks = stacks});
    }
}

static void a_window_keeps_the_traces_with_the_most_samples(void **state)
{
    AUTO(profile_done) struct profile window = {.event = EVENT_CPU};
    for (unsigned i = 0; i < 10 * WINDOW_MAX_TRACES; i++) {
        AUTO_TEXT struct text id = {0};
        text_printf(&id, "%u", i);
        const struct label labels[] = {{LABEL_TRACE, id.bytes}, {LABEL_SPAN, id.bytes}, {LABEL_ENDPOINT, "GET /"}};
        add(&window, i % 10 == 9 ? "heavy" : "light", i % 10 == 9 ? 2 : 1, labels, COUNT_OF(labels));
    }
    for (unsigned attempt = 0; attempt < 2; attempt++) { /* a window that could not be written comes again */
        assert_int_equal(window_traces_thin(&window), 0);
        assert_int_equal(window.samples.count, WINDOW_MAX_TRACES + 1);
        assert_int_equal(window.quality.without_trace, 9 * WINDOW_MAX_TRACES);
        assert_int_equal(profile_count_labelled(&window, LABEL_ENDPOINT), 11 * WINDOW_MAX_TRACES);
        assert_view(&window, &(struct view_options){.filter = {{{LABEL_TRACE, "*9"}, {LABEL_SPAN, "*9"}}, 2}},
                    "heavy 200\n");
        assert_int_equal(profile_sort_samples(&window), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_handler_is_one_box_before_and_after_its_await),
        cmocka_unit_test(the_pipeline_stays_where_the_time_is_its_own_or_no_request_runs),
        cmocka_unit_test(a_method_that_hands_a_task_on_goes_only_between_two_that_await_each_other),
        cmocka_unit_test(neither_an_async_method_nor_what_leads_to_the_runtime_is_taken_for_a_go_between),
        cmocka_unit_test(recursion_keeps_its_depth_and_the_start_of_a_method_adds_none),
        cmocka_unit_test(plumbing_stays_where_the_time_is_spent_in_it),
        cmocka_unit_test(a_method_that_was_resumed_is_not_under_its_callee_even_without_marks),
        cmocka_unit_test(a_stack_is_truncated_only_if_the_cut_is_in_what_is_shown),
        cmocka_unit_test(each_half_of_a_wait_for_a_lock_is_cut_by_itself),
        cmocka_unit_test(without_awaiting_frames_nothing_changes_unless_the_peer_has_them),
        cmocka_unit_test(focus_and_hide_work_on_the_chosen_view),
        cmocka_unit_test(raw_names_and_a_logical_file_mark_the_awaiting_frames),
        cmocka_unit_test(roots_that_were_saved_in_a_file_outlast_the_cut),
        cmocka_unit_test(a_filter_needs_each_label_to_match_one_of_its_patterns),
        cmocka_unit_test(both_views_have_all_samples_and_the_physical_one_shows_no_mark),
        cmocka_unit_test(a_logical_stack_has_no_frame_that_the_sample_lacks),
        cmocka_unit_test(a_saved_profile_gives_both_views),
        cmocka_unit_test(a_window_keeps_the_traces_with_the_most_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
