/* The calls of a method: a breakpoint on the first instruction of each of its bodies of code takes a sample of each. */
#include "userspace/sources/calls.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "symbolizer/method_search.h"
#include "userspace/sources/slowdown.h"

#define LOOK_INTERVAL MILLISECONDS(1)
#define LONGEST_SLICE MILLISECONDS(1)
#define MAX_LISTED_METHODS 6
#define MAX_NAME_BYTES 300
#define HITS_BETWEEN_CHECKS 64

/* The first few methods that have been found, by their raw names. */
struct method_list {
    struct listed_method {
        struct text display, raw;
        uint64_t body_count;
    } methods[MAX_LISTED_METHODS];
    size_t count;
    bool has_more;
};

struct counting {
    struct source_run *run;
    bool has_started, has_bad_pattern;
    uint64_t started_at, stopped_at; /* the latter is 0 while it counts */
    struct text stop_reason;         /* if that was early */
    struct slowdown slowdown;
    struct method_list list;
    struct {
        pid_t pid;
        uint64_t start;
    } first_bodies[RECORD_MAX_BREAKPOINTS];
    uint64_t body_count, watched_count;
    uint64_t late_count, unwatched_time; /* of bodies that could run before they had a breakpoint */
    uint64_t taken, lost;
    uint64_t nameless_count, unread_process_count;
    bool has_resumed_method, has_freeable_method, misses_cpus;
};

struct searched {
    struct source_process *process;
    struct counting *counting;
    struct target target;
    struct method_search *search;
    unsigned looks_with_threads;
    uint64_t ended_at; /* of its counting; 0 until then */
};

static const char *expression(const struct counting *counting)
{
    return text_string(&counting->run->calls.method->source);
}

static const char *noun(const struct counting *counting)
{
    return counting->run->calls.is_for_exceptions ? "throws" : "calls";
}

static void list_add(struct method_list *list, const struct frame_name *name)
{
    AUTO_TEXT struct text raw = {0};
    text_add_printable(&raw, text_string(&name->raw));
    struct listed_method *method = list->methods;
    while (method < list->methods + list->count && strcmp(text_string(&method->raw), text_string(&raw)) != 0)
        method++;
    if (method == list->methods + COUNT_OF(list->methods)) {
        list->has_more = true;
    } else if (method->body_count++ == 0) {
        list->count++;
        text_add(&method->raw, text_string(&raw));
        text_add_printable(&method->display, text_string(&name->display));
    }
}

static void add_name(const struct text *name, struct text *out)
{
    size_t length = MIN(name->length, MAX_NAME_BYTES);
    while (length < name->length && (name->bytes[length] & 0xc0) == 0x80)
        length++; /* to the end of a character */
    text_printf(out, "%.*s%s", (int)length, text_string(name), length < name->length ? "…" : "");
}

/* Overloads differ only in their raw names, which are also what a pattern needs to choose between them. */
static void list_describe(const struct method_list *list, bool has_counts, struct text *out)
{
    for (const struct listed_method *method = list->methods; method < list->methods + list->count; method++) {
        text_add(out, method > list->methods ? ", " : "");
        add_name(list->count > 1 ? &method->raw : &method->display, out);
        if (has_counts)
            text_printf(out, " has %" PRIu64, method->body_count);
    }
    text_add(out, list->has_more ? ", and others" : "");
}

static void describe_excess(const struct counting *counting, struct text *out)
{
    text_printf(out, "--method matches %" PRIu64 " bodies of code, and the CPU has %u breakpoints free (",
                counting->body_count, breakpoints_count(counting->run->breakpoints));
    list_describe(&counting->list, true, out);
    text_add(out, "): choose fewer methods, or fewer processes");
}

/* Gives the text to append the reason to, or NULL if it has stopped before. */
static struct text *stop_counting(struct counting *counting)
{
    if (counting->stopped_at)
        return NULL;
    counting->run->hits_ended_at = clock_now();
    breakpoints_clear(counting->run->breakpoints, 0);
    counting->stopped_at = clock_now();
    return &counting->stop_reason;
}

static bool is_wanted(void *context, const struct frame_name *name)
{
    struct counting *counting = ((struct searched *)context)->counting;
    const char *raw = text_string(&name->raw);
    const char *display = text_string(&name->display);
    const bool is_for_raw_names = strstr(expression(counting), "::");
    AUTO_TEXT struct text why = {0};
    const int result = counting->has_bad_pattern
                           ? 0
                           : pattern_match(counting->run->calls.method, is_for_raw_names ? raw : display, &why);
    counting->has_bad_pattern |= result < 0;
    if (result < 0 && stop_counting(counting))
        text_printf(&counting->stop_reason, "--method '%s' %s", expression(counting), text_string(&why));
    /* A state machine is shown under its method's name, but each of its steps is no call of that. */
    return result > 0 && (is_for_raw_names || !strstr(raw, "::MoveNext(") || string_ends_with(display, ".MoveNext"));
}

static void watch(struct counting *counting, pid_t pid, uint64_t start)
{
    const int result = breakpoints_set(counting->run->breakpoints, pid, start);
    counting->watched_count += result == 0;
    if (result == 0 || !stop_counting(counting))
        return;
    if (result == -ENOSPC)
        describe_excess(counting, &counting->stop_reason);
    else
        text_printf(&counting->stop_reason, "a breakpoint could not be set: %s", strerror(-result));
}

static void take_body(void *context, const struct found_body *body)
{
    const struct searched *searched = context;
    struct counting *counting = searched->counting;
    const pid_t pid = searched->process->diagnostics->process->pid;
    list_add(&counting->list, body->name);
    counting->has_resumed_method |= body->is_resumed;
    const uint64_t index = counting->body_count++;
    if (!counting->has_started) {
        if (index < COUNT_OF(counting->first_bodies))
            counting->first_bodies[index] = (__typeof__(*counting->first_bodies)){pid, body->start};
        return;
    }
    if (!searched->ended_at && !counting->stopped_at)
        watch(counting, pid, body->start);
    const uint64_t since = MAX(body->absent_at, counting->started_at);
    const uint64_t until = counting->stopped_at ? counting->stopped_at : clock_now();
    counting->late_count += until > since;
    counting->unwatched_time += until - MIN(since, until);
    if (searched->ended_at || counting->stopped_at || counting->run->calls.is_for_exceptions)
        return;
    text_printf(&counting->run->news, "pid %d: new code of ", pid);
    text_add_printable(&counting->run->news, text_string(&body->name->display));
    text_add(&counting->run->news, " is counted from now on\n");
}

/* Between its fork and its exec, a child looks like its parent, but has only one thread. Two looks have a drain between
 * them, which would have told of an exec. */
static bool runs_own_runtime(struct searched *searched)
{
    struct stat threads;
    const struct source_process *process = searched->process;
    if (process->model->runtime_module && fstatat(process->diagnostics->process->proc_fd, "task", &threads, 0) == 0 &&
        threads.st_nlink > 3)
        searched->looks_with_threads++;
    return searched->looks_with_threads > (searched->counting->has_started ? 1 : 0);
}

/* Gives whether there is more to do at once. */
static bool search_on(struct searched *searched, uint64_t deadline)
{
    if (searched->ended_at)
        return false;
    if (!searched->search && runs_own_runtime(searched))
        (void)method_search_new(searched->process->model, &searched->target,
                                (struct method_seeker){is_wanted, take_body, searched}, &searched->search);
    return searched->search && method_search_run(searched->search, deadline);
}

/* Only a last search shows whether code has run without a breakpoint. */
static void end_process(void *state)
{
    struct searched *searched = state;
    struct counting *counting = searched->counting;
    if (searched->ended_at)
        return;
    breakpoints_clear(counting->run->breakpoints, searched->process->diagnostics->process->pid);
    searched->ended_at = clock_now();
    struct search_gaps gaps = {0};
    if (searched->search && counting->has_started) {
        (void)method_search_run(searched->search, UINT64_MAX);
        counting->has_freeable_method |= method_search_wants_freeable(searched->search);
        gaps = method_search_gaps(searched->search);
    }
    counting->nameless_count += gaps.nameless_count;
    counting->unread_process_count += searched->looks_with_threads > 0 && !gaps.has_read_code_map;
    method_search_free(TAKE(searched->search));
}

static int begin_process(struct source_process *process, void *state)
{
    struct searched *searched = state;
    *searched = (struct searched){process, process->run->states[EVENT_CALLS],
                                  .target = live_process_target(process->diagnostics->process)};
    searched->counting->run = process->run;
    if (!process->run->started_at) /* the long first search is no part of the profile's time */
        (void)search_on(searched, UINT64_MAX);
    return 0;
}

static const char *find_obstacle(const struct process_model *model)
{
    if (!model->runtime_module)
        return model->aot_module ? "it is compiled by Native AOT" : NULL;
    return model->runtime.trust == CLR_LAYOUT_REFUTED ? "the structures of this runtime are not known" : NULL;
}

static int start(struct source_run *run, void *state, struct text *why)
{
    struct counting *counting = state;
    counting->run = run;
    for (size_t i = 0; i < run->processes.count; i++)
        (void)search_on(run->processes.items[i]->states[EVENT_CALLS], UINT64_MAX);
    if (counting->body_count > breakpoints_count(run->breakpoints) && stop_counting(counting))
        describe_excess(counting, &counting->stop_reason);
    counting->started_at = clock_now();
    slowdown_init(&counting->slowdown, run->calls.span, run->calls.max_percent, counting->started_at);
    breakpoints_allow(run->breakpoints, slowdown_budget(&counting->slowdown));
    for (size_t i = 0; i < counting->body_count && !counting->stopped_at; i++)
        watch(counting, counting->first_bodies[i].pid, counting->first_bodies[i].start);
    if (counting->stopped_at)
        return EXPLAIN(why, -ENOSPC, "%s", text_string(&counting->stop_reason));

    counting->has_started = true;
    if (run->calls.is_for_exceptions)
        return 0;
    if (counting->body_count == 0) {
        text_printf(&run->news, "waiting for code of a method that matches '%s'\n", expression(counting));
        return 0;
    }
    text_add(&run->news, "counting the calls of ");
    list_describe(&counting->list, false, &run->news);
    text_add_char(&run->news, '\n');
    return 0;
}

static void guard(struct counting *counting)
{
    const struct call_options *options = &counting->run->calls;
    struct breakpoints *breakpoints = counting->run->breakpoints;
    if (counting->stopped_at)
        return;
    if (slowdown_is_near_limit(&counting->slowdown, clock_now(), breakpoints_cost(breakpoints))) {
        text_printf(stop_counting(counting), "so many %s were about to take %u%% of %g s; --max-slowdown allows more",
                    noun(counting), options->max_percent, clock_in_seconds(options->span));
        return;
    }
    breakpoints_allow(breakpoints, slowdown_budget(&counting->slowdown));
    if (breakpoints_have_run_out(breakpoints))
        text_add(stop_counting(counting), "dnprof stood still for too long");
}

static void end_processes(const struct source_run *run)
{
    for (size_t i = 0; i < run->processes.count; i++)
        end_process(run->processes.items[i]->states[EVENT_CALLS]);
}

static uint64_t look_for_code(struct source_run *run, void *state)
{
    struct counting *counting = state;
    bool has_more = false;
    guard(counting);
    for (size_t i = 0; i < run->processes.count && !counting->stopped_at; i++)
        has_more |= search_on(run->processes.items[i]->states[EVENT_CALLS], clock_now() + LONGEST_SLICE);
    if (!counting->stopped_at)
        return has_more ? 0 : clock_now() + LOOK_INTERVAL;
    end_processes(run);
    run->stopped_kinds |= EVENT_BIT(run->calls.is_for_exceptions ? EVENT_EXCEPTION : EVENT_CALLS);
    return UINT64_MAX;
}

static void take_hit(struct source_run *run, void *state, struct sample *sample)
{
    struct counting *counting = state;
    if (!source_find_sampled(run, sample->pid)) /* it has gone since, which makes this a lost sample */
        return;
    sample->kinds = run->calls.is_for_exceptions ? 0 : EVENT_BIT(EVENT_CALLS);
    if (++counting->taken % HITS_BETWEEN_CHECKS == 0)
        guard(counting);
}

static void stop(struct source_run *run, void *state)
{
    struct counting *counting = state;
    if (!counting->has_started)
        return;
    (void)stop_counting(counting);
    end_processes(run);
    (void)run->drain_ring(run, true);
    counting->misses_cpus = breakpoints_miss_cpus(run->breakpoints);
    const uint64_t hits = breakpoints_hits(run->breakpoints);
    counting->lost = hits - MIN(hits, counting->taken);
    const struct sample loss = {SAMPLE_LOST, EVENT_BIT(EVENT_CALLS), .count = counting->lost};
    if (counting->lost > 0 && !run->calls.is_for_exceptions)
        (void)run->sink.take(run->sink.context, NULL, &loss);
}

static void comment_on_gaps(const struct counting *counting, struct text *lines)
{
    if (counting->late_count > 0)
        text_printf(lines,
                    "the count may be too low: %" PRIu64 " new %s of code had no breakpoint for up to %.1f ms%s\n",
                    counting->late_count, counting->late_count == 1 ? "body" : "bodies",
                    (double)counting->unwatched_time / MILLISECONDS(1), counting->late_count == 1 ? "" : " in all");
    if (counting->lost > 0)
        text_printf(lines, "the count is too low: the stacks of %" PRIu64 " of %" PRIu64 " calls were lost\n",
                    counting->lost, counting->lost + counting->taken);
    if (breakpoints_have_run_out(counting->run->breakpoints))
        text_add(lines, "the count may be too low: the kernel switched a breakpoint off before dnprof could\n");
    if (counting->misses_cpus)
        text_add(lines, "the count may be too low: a CPU has come online since the start\n");
    if (counting->has_freeable_method)
        text_add(lines, "the count leaves out dynamic methods and collectible assemblies, of which some match\n");
    if (counting->nameless_count > 0)
        text_printf(lines, "the count leaves out %" PRIu64 " bodies of code that could not be named\n",
                    counting->nameless_count);
    if (counting->unread_process_count > 0)
        text_printf(lines, "the count leaves out %" PRIu64 " of the processes, whose code could not be listed\n",
                    counting->unread_process_count);
    if (counting->has_resumed_method)
        text_add(lines, "the count may be too high: a runtime-async method is entered again after each await that "
                        "suspends it\n");
}

static void comment(const void *state, struct text *lines)
{
    const struct counting *counting = state;
    if (counting->run->calls.is_for_exceptions) {
        if (counting->stop_reason.length > 0)
            text_printf(lines, "exceptions were counted for only the first %.2f s: %s\n",
                        clock_in_seconds(counting->stopped_at - counting->started_at),
                        text_string(&counting->stop_reason));
        return;
    }
    if (counting->body_count == 0) {
        text_add(lines, "no method with code of its own matches '");
        text_add_printable(lines, expression(counting));
        text_add(lines, "': it has not run, or only inlined, or has another name in a profile\n");
    } else {
        text_add(lines, "calls of ");
        list_describe(&counting->list, false, lines);
        text_add(lines, ": those that the compiler has inlined are not seen\n");
    }
    if (counting->stop_reason.length > 0)
        text_printf(lines, "the count stopped after %.2f s: %s\n",
                    clock_in_seconds(counting->stopped_at - counting->started_at), text_string(&counting->stop_reason));
    comment_on_gaps(counting, lines);
}

static void describe(const void *state, struct text *lines)
{
    const struct counting *counting = state;
    const uint64_t hits = counting->taken + counting->lost;
    const uint64_t cost = breakpoints_cost(counting->run->breakpoints);
    if (hits > 0)
        text_printf(lines, "counting took %.1f µs from each of the %s, and %.0f ms in all\n",
                    (double)cost / (double)hits / 1000, noun(counting), (double)cost / MILLISECONDS(1));
}

static void describe_process(const struct source_process *process, const void *state, struct text *lines)
{
    (void)state;
    if (find_obstacle(process->model) && !process->run->calls.is_for_exceptions)
        text_printf(lines, "its calls cannot be counted: %s\n", find_obstacle(process->model));
}

static void free_counting(void *state)
{
    struct counting *counting = state;
    for (size_t i = 0; i < counting->list.count; i++) {
        text_done(&counting->list.methods[i].display);
        text_done(&counting->list.methods[i].raw);
    }
    text_done(&counting->stop_reason);
}

bool calls_source_has_counted(const struct source_run *run)
{
    const struct counting *counting = run->states[EVENT_CALLS];
    return counting->watched_count > 0;
}

const struct source calls_source = {
    .noun = "calls",
    .needs_breakpoints = true,
    .state_bytes = sizeof(struct counting),
    .process_state_bytes = sizeof(struct searched),
    .start = start,
    .stop = stop,
    .free = free_counting,
    .begin_process = begin_process,
    .end_process = end_process,
    .poll = look_for_code,
    .take_hit = take_hit,
    .describe = describe,
    .describe_process = describe_process,
    .comment = comment,
};
