/* The session, on real child processes and a kernel that is played from a script. The test defines the functions of
 * sampler.h, task_events.h and privileges.h, so that the real ones, which need root, are not linked. */
#include "tests/unit/support.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "userspace/session/session.h"
#include "userspace/support/privileges.h"

#define CPU EVENT_BIT(EVENT_CPU)
#define WALL EVENT_BIT(EVENT_WALL)
#define NEW_CODE 0x10000

/* What the kernel has to tell, and what it has been told. */
static struct fixture {
    struct session session;
    struct bundle bundle;
    pid_t children[2];
    int sampler_fd, events_fd;
    struct sampler_options options;
    pid_t watched[2];
    struct sample_record *records[8];
    size_t record_count;
    struct task_event events[2];
    size_t event_count, events_taken;
    uint64_t lost[THREAD_ACTIVITY_COUNT];
    struct repeat_record repeat;
} the;

int privileges_check(struct text *why)
{
    return 0;
}

void privileges_drop(bool sends_signals, bool iterates_threads)
{
}

int sampler_new(const struct sampler_options *options, struct sampler **ret_sampler, struct text *why)
{
    the.options = *options;
    return 0;
}

int sampler_watch(struct sampler *sampler, pid_t pid, const struct hijack_record *hijack)
{
    the.watched[pid == the.children[1]] = pid;
    return 0;
}

void sampler_unwatch(struct sampler *sampler, pid_t pid)
{
    the.watched[pid == the.children[1]] = 0;
}

bool sampler_drain(struct sampler *sampler, record_handler_fn *handle, void *context)
{
    for (size_t i = 0; i < the.record_count; i++) {
        (void)handle(context, the.records[i]);
        free(the.records[i]);
    }
    the.record_count = 0;
    return true;
}

uint64_t sampler_take_lost(struct sampler *sampler, enum thread_activity activity)
{
    const uint64_t lost = the.lost[activity];
    the.lost[activity] = 0;
    return lost;
}

void sampler_pass_threads(struct sampler *sampler, int threads_fd, uint32_t periods, repeat_handler_fn *handle,
                          void *context)
{
    handle(context, cursor_over(&the.repeat, sizeof(the.repeat)));
    the.repeat.weight = 0;
}

void sampler_name_kernel(const struct sampler *sampler, uint64_t address, struct text *out)
{
    text_add(out, "in_kernel");
}

const struct task_event *task_events_next(struct task_events *events, uint64_t time)
{
    const bool is_due = the.events_taken < the.event_count && the.events[the.events_taken].time <= time;
    return is_due ? &the.events[the.events_taken++] : NULL;
}

// clang-format off
int sampler_fd(const struct sampler *sampler) { return the.sampler_fd; }
int sampler_births_fd(const struct sampler *sampler) { return -1; }
int sampler_open_threads(const struct sampler *sampler, pid_t pid) { return eventfd(0, 0); }
bool sampler_is_filling(const struct sampler *sampler) { return false; }
bool sampler_misses_cpus(const struct sampler *sampler) { return false; }
bool sampler_follows_awaits(const struct sampler *sampler) { return false; }
int sampler_set_chased(struct sampler *sampler, pid_t pid, const struct chased_process *process) { return 0; }
int sampler_set_link_type(struct sampler *sampler, pid_t pid, uint64_t address, const struct link_type *type)
{ return 0; }
void sampler_set_log(sampler_log_fn *log) {}
int sampler_open_look(const struct sampler *sampler, pid_t pid) { return eventfd(0, 0); }
void sampler_look(struct sampler *sampler, int fd, bool copies_stacks, repeat_handler_fn *handle, void *context) {}
void sampler_probe(const struct sampler *sampler, unsigned cpu, const struct thread_probe *probe) {}
int sampler_link_breakpoint(const struct sampler *sampler, int event_fd, unsigned number) { return -ENOTSUP; }
void sampler_aim_breakpoint(struct sampler *sampler, unsigned number, pid_t pid) {}
struct hit_totals sampler_hit_totals(const struct sampler *sampler) { return (struct hit_totals){0}; }
void sampler_forget_waits(struct sampler *sampler) {}
void sampler_stop(struct sampler *sampler) {}
void sampler_free(struct sampler *sampler) {}
int task_events_new(task_filter_fn *is_wanted, void *context, struct task_events **ret_events) { return 0; }
int task_events_fd(const struct task_events *events) { return the.events_fd; }
void task_events_collect(struct task_events *events) {}
void task_events_free(struct task_events *events) {}
// clang-format on

static void start(unsigned kinds)
{
    AUTO_TEXT struct text why = {0};
    const struct session_options options = {kinds, 1000, .attach.mode = PERF_MAP_NEVER};
    the = (struct fixture){.sampler_fd = eventfd(0, 0), .events_fd = eventfd(0, 0)};
    for (size_t i = 0; i < COUNT_OF(the.children); i++)
        if ((the.children[i] = fork()) == 0)
            _exit((int)sleep(60));
    assert_int_equal(session_init(&the.session, &options, &why), 0);
    for (size_t i = 0; i < COUNT_OF(the.children); i++)
        assert_int_equal(session_add(&the.session, the.children[i], &why), 0);
    assert_int_equal(session_start(&the.session, &why), 0);
    assert_memory_equal(the.watched, the.children, sizeof(the.watched));
}

static void end_child(size_t index)
{
    if (the.children[index] > 0 && waitpid(the.children[index], NULL, WNOHANG) == 0) {
        (void)kill(the.children[index], SIGKILL);
        (void)waitpid(the.children[index], NULL, 0);
    }
}

static int tear_down(void **state)
{
    session_done(&the.session);
    bundle_done(&the.bundle);
    for (size_t i = 0; i < COUNT_OF(the.children); i++)
        end_child(i);
    close_fd(&the.sampler_fd);
    close_fd(&the.events_fd);
    return 0;
}

/* With a `pc` it has a user stack, of no bytes. */
static void put_record(pid_t pid, enum thread_activity activity, uint64_t pc)
{
    struct sample_record *record = malloc(sizeof(*record));
    assert_non_null(record);
    *record = (struct sample_record){clock_now(),
                                     (uint32_t)pid,
                                     (uint32_t)pid,
                                     .weight = 1,
                                     .state = (uint8_t)activity,
                                     .kernel_depth = !pc,
                                     .has_user_stack = pc != 0};
    record->registers[RECORD_PC] = pc;
    the.records[the.record_count++] = record;
}

static bool step(void)
{
    return session_step(&the.session, clock_now() + SECONDS(60));
}

static void collect(void)
{
    session_stop(&the.session);
    assert_int_equal(session_collect(&the.session, 1, 2, &the.bundle), 0);
    assert_true(the.watched[0] == 0 && the.watched[1] == 0);
}

static uint64_t count_of(enum event_kind kind, pid_t pid, const char *leaf)
{
    const struct profile *profile = &the.bundle.profiles[kind];
    uint64_t count = 0;
    ARRAY_FOREACH(sample, &profile->samples)
        if ((pid_t)label_pid(profile_label(profile, sample->labels, LABEL_PID)) == pid &&
            strcmp(profile_string(profile, profile_leaf(profile, sample->stack)->name), leaf) == 0)
            count += sample->count;
    return count;
}

static void samples_go_to_their_processes_and_a_strangers_nowhere(void **state)
{
    start(CPU);
    assert_true(the.options.has_timers && !the.options.finds_waits);
    put_record(the.children[0], THREAD_RUNNING, 0);
    put_record(the.children[1], THREAD_RUNNING, 0);
    put_record(getpid(), THREAD_RUNNING, 0);
    assert_true(step());
    put_record(the.children[1], THREAD_RUNNING, 0); /* it is still in the ring at the end */
    collect();
    assert_int_equal(count_of(EVENT_CPU, the.children[0], "in_kernel_[k]"), 1);
    assert_int_equal(count_of(EVENT_CPU, the.children[1], "in_kernel_[k]"), 2);
    assert_int_equal(profile_count_samples(&the.bundle.profiles[EVENT_CPU]), 3);
}

static void kinds_run_side_by_side(void **state)
{
    start(CPU | WALL);
    assert_true(the.options.has_timers && the.options.finds_waits);
    put_record(the.children[0], THREAD_RUNNING, 0);
    put_record(the.children[1], THREAD_QUEUED, 0);
    the.lost[THREAD_RUNNING] = 10;
    the.lost[THREAD_BLOCKED] = 200;
    assert_true(step());
    the.repeat = (struct repeat_record){(uint32_t)the.children[1], 6};
    while (the.repeat.weight > 0)
        assert_true(step());
    collect();
    assert_int_equal(profile_count_samples(&the.bundle.profiles[EVENT_CPU]), 1);
    assert_int_equal(count_of(EVENT_WALL, the.children[0], "in_kernel_[k]"), 1);
    assert_int_equal(count_of(EVENT_WALL, the.children[1], "[wait] CPU"), 7);
    assert_int_equal(the.bundle.profiles[EVENT_CPU].quality.lost, 10);
    assert_int_equal(the.bundle.profiles[EVENT_WALL].quality.lost, 210);
}

static void a_mapping_counts_from_its_time_on(void **state)
{
    start(CPU);
    put_record(the.children[0], THREAD_RUNNING, NEW_CODE);
    the.events[the.event_count++] = (struct task_event){TASK_EVENT_MAPPING, clock_now(), the.children[0],
                                                        .mapping = {NEW_CODE, NEW_CODE + KIB, .path = ""}};
    put_record(the.children[0], THREAD_RUNNING, NEW_CODE);
    collect();
    assert_int_equal(count_of(EVENT_CPU, the.children[0], "[cut] unknown code"), 1);
    assert_int_equal(count_of(EVENT_CPU, the.children[0], "[jit]"), 1);
}

static void an_exec_makes_a_new_subject(void **state)
{
    start(CPU);
    const struct subject *before = roster_find(&the.session.roster, the.children[0]);
    the.events[the.event_count++] = (struct task_event){TASK_EVENT_EXEC, clock_now(), .pid = the.children[0]};
    put_record(the.children[0], THREAD_RUNNING, 0);
    assert_true(step());
    assert_true(before->state == SUBJECT_REPLACED && before->sample_count == 0);
    assert_int_equal(roster_find(&the.session.roster, the.children[0])->sample_count, 1);
    assert_int_equal(the.watched[0], the.children[0]);
}

static void it_goes_on_until_the_last_exit_and_keeps_the_last_samples(void **state)
{
    start(CPU);
    end_child(0);
    assert_true(step());
    assert_int_equal(the.watched[0], 0);
    put_record(the.children[1], THREAD_RUNNING, 0);
    end_child(1);
    assert_false(step());
    collect();
    assert_int_equal(count_of(EVENT_CPU, the.children[1], "in_kernel_[k]"), 1);
}

static void a_signal_ends_it(void **state)
{
    start(CPU);
    assert_int_equal(kill(getpid(), SIGTERM), 0);
    assert_false(step());
    assert_true(the.session.is_interrupted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(samples_go_to_their_processes_and_a_strangers_nowhere, tear_down),
        cmocka_unit_test_teardown(kinds_run_side_by_side, tear_down),
        cmocka_unit_test_teardown(a_mapping_counts_from_its_time_on, tear_down),
        cmocka_unit_test_teardown(an_exec_makes_a_new_subject, tear_down),
        cmocka_unit_test_teardown(it_goes_on_until_the_last_exit_and_keeps_the_last_samples, tear_down),
        cmocka_unit_test_teardown(a_signal_ends_it, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
