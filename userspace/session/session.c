#include "userspace/session/session.h"

#include <malloc.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/process/errand.h"
#include "userspace/session/report.h"
#include "userspace/support/privileges.h"
#include "userspace/support/signals.h"
#include "userspace/support/watchdog.h"

#define TICK MILLISECONDS(100)
#define RESTING_TICK MILLISECONDS(250)
#define AGE_FOR_REST SECONDS(10)
#define QUIET_FOR_REST SECONDS(1)
#define HURRIED_TICK MILLISECONDS(8)
#define HURRY_AT_START MILLISECONDS(200)
#define DESCRIPTORS_FOR_SAMPLER 16 /* and two for each CPU */
#define MAX_DRAINS_AT_ONCE 8

/* The pointer of an event is the session for a signal, a subject for its exit, and else NULL. */
static int poll_on(const struct session *session, int fd, uint32_t events, void *tag)
{
    struct epoll_event wanted = {.events = events, .data.ptr = tag};
    return epoll_ctl(session->epoll_fd, EPOLL_CTL_ADD, fd, &wanted) < 0 ? -errno : 0;
}

static void name_kernel(void *context, uint64_t address, struct text *out)
{
    sampler_name_kernel(((const struct session *)context)->sampler, address, out);
}

/* Whether a wait for one process's file system is about to cost other processes their samples. */
static bool is_urgent(void *context)
{
    const struct session *session = context;
    return (session->options.rules || roster_count_sampled(&session->roster) > 1) &&
           sampler_is_filling(session->sampler);
}

/* Asked beforehand, as much that fails for lack of a descriptor looks like another fault. */
static int check_descriptors(struct text *why)
{
    const unsigned needed = DESCRIPTORS_FOR_SAMPLER + 2 * (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
    return io_has_spare_descriptors(ROSTER_RESERVED_DESCRIPTORS + needed)
               ? 0
               : EXPLAIN(why, -EMFILE, "cannot start: " OUT_OF_DESCRIPTORS);
}

int session_init(struct session *session, const struct session_options *options, struct text *why)
{
    *session = (struct session){.options = *options, .epoll_fd = epoll_create1(EPOLL_CLOEXEC), .signal_fd = -1};
    roster_init(&session->roster, &(struct roster_options){options->attach, options->rules, options->launch != NULL,
                                                           options->pdbs, session->epoll_fd, options->event_rules});
    session->roster.sources = &session->sources;
    session->intake = (struct intake){
        .roster = &session->roster,
        .sources = &session->sources,
        .unwinder = {.name_kernel = name_kernel, .kernel_context = session},
        .aggregator.options = {options->kinds, options->hz, options->keeps_tids, options->keeps_times,
                               clock_wall_offset(), options->keeps_traces},
    };
    session->upkeep =
        (struct upkeep){.roster = &session->roster, .intake = &session->intake, .is_daemon = options->is_daemon};
    upkeep_set_budget(&session->upkeep, options->max_memory);

    int result = privileges_check(why);
    if (result == 0)
        result = check_descriptors(why);
    if (result < 0)
        return result;
    session->signal_fd = signals_catch(options->is_daemon);
    if (session->signal_fd < 0 || poll_on(session, session->signal_fd, EPOLLIN, session) < 0)
        return EXPLAIN(why, -EIO, "cannot set up the event loop: %s", strerror(errno));
    return 0;
}

int session_add(struct session *session, pid_t pid, struct text *why)
{
    int result = roster_add(&session->roster, pid, why);
    if (result == 0)
        result = check_descriptors(why);
    struct subject *subject = result == 0 ? roster_find(&session->roster, pid) : NULL;
    if (!subject || sources_check(session->options.kinds, &subject->diagnostics, why) == 0)
        return result;
    /* The reason depends on the kind of runtime, which only its mappings tell. */
    subject_read_mappings(subject);
    text_clear(why);
    return sources_check(session->options.kinds, &subject->diagnostics, why);
}

/* The source of calls may run only to help that of exceptions. */
static unsigned source_kinds(const struct session_options *options)
{
    return options->kinds | (options->calls.is_for_exceptions ? EVENT_BIT(EVENT_CALLS) : 0);
}

static bool chases_samples(const struct session_options *options)
{
    const struct source_needs needs = sources_needs(source_kinds(options));
    return options->follows_awaits && (needs.timers || needs.waiting_threads || needs.looks || needs.breakpoints);
}

/* The daemon would keep it from debuggers for good. */
static bool wants_spare_breakpoint(const struct session_options *options)
{
    const struct source_needs needs = sources_needs(source_kinds(options));
    return needs.spare_breakpoint && !needs.breakpoints && !options->is_daemon;
}

static int start_kernel(struct session *session, struct text *why)
{
    const struct session_options *options = &session->options;
    const struct source_needs needs = sources_needs(source_kinds(options));
    const struct sampler_options sampling = {
        .hz = options->hz,
        .has_timers = needs.timers,
        .has_breakpoints = needs.breakpoints || wants_spare_breakpoint(options),
        .follows_forks = options->launch != NULL,
        .finds_waits = needs.waiting_threads,
        .follows_awaits = chases_samples(options),
        .takes_looks = needs.looks,
    };
    report_bpf_log_if_wanted();
    int result = sampler_new(&sampling, &session->sampler, why);
    if (result == 0 && needs.breakpoints)
        result = breakpoints_new(session->sampler, RECORD_MAX_BREAKPOINTS, &session->breakpoints, why);
    AUTO_TEXT struct text unheard = {0};
    if (result == 0 && wants_spare_breakpoint(options))
        (void)breakpoints_new(session->sampler, 1, &session->breakpoints, &unheard);
    if (result < 0)
        return result;
    (void)malloc_trim(0); /* libbpf has just freed its copy of the kernel's types */

    result = task_events_new(roster_wants_event, &session->roster, &session->task_events);
    if (result == 0)
        result = poll_on(session, task_events_fd(session->task_events), EPOLLIN, NULL);
    if (result == 0)
        result = poll_on(session, sampler_fd(session->sampler), EPOLLIN | EPOLLET, NULL);
    session->intake.task_events = session->task_events;
    return result < 0 ? EXPLAIN(why, result, "cannot follow the kernel's process events: %s", strerror(-result)) : 0;
}

static int start_recorder(struct session *session, struct text *why)
{
    const struct session_options *options = &session->options;
    const struct recorder_options recording = {
        .path = options->capture_path,
        .unwinder = &session->intake.unwinder,
        .aggregator = &session->intake.aggregator,
        .pdbs = options->pdbs,
        .is_of_all = options->rules && options->rules->rules.count == 0,
    };
    const int result = options->capture_path ? recorder_new(&recording, &session->recorder, why) : 0;
    session->roster.recorder = session->intake.recorder = session->recorder;
    return result;
}

static int start_sources(struct session *session)
{
    const struct source_run run = {
        .kinds = source_kinds(&session->options),
        .hz = session->options.hz,
        .has_default_rate = session->options.has_default_rate,
        .follows_awaits = chases_samples(&session->options),
        .is_rationed = session->options.is_daemon,
        .epoll_fd = session->epoll_fd,
        .sampler = session->sampler,
        .breakpoints = session->breakpoints,
        .has_spare_breakpoint = session->breakpoints && wants_spare_breakpoint(&session->options),
        .calls = session->options.calls,
        .sink = {intake_take, &session->intake},
        .kept = &session->intake.kept,
    };
    int result = sources_init(&session->sources, &run);
    if (result == 0)
        result = roster_prepare(&session->roster);
    session->started_at = session->sources.run.started_at = clock_now();
    session->intake.hurry_until = session->started_at + HURRY_AT_START;
    session->sources.has_backlog = sources_needs(run.kinds).runtime_events; /* so that they are asked for at once */
    return result < 0 ? result : roster_watch(&session->roster);
}

static int start_tracer(struct session *session)
{
    const bool tells_of_births = sources_needs(session->options.kinds).every_process;
    const int result = tracer_new(session->options.launch, session->sampler, tells_of_births, &session->tracer);
    return result < 0 ? result : poll_on(session, tracer_fd(session->tracer), EPOLLIN, NULL);
}

static int start_command(struct session *session, struct text *why)
{
    struct launch *launch = session->options.launch;
    int result = sampler_watch(session->sampler, launch->pid, NULL);
    if (result == 0)
        result = lineage_add_root(&session->roster.lineage, launch->pid);
    if (result == 0)
        result = start_tracer(session);
    if (result == 0)
        result = poll_on(session, launch->pid_fd, EPOLLIN, NULL);
    if (result < 0)
        return EXPLAIN(why, result, "cannot follow the command: %s", strerror(-result));
    if (tracer_refusal(session->tracer) < 0)
        report_untraced_command(tracer_refusal(session->tracer));
    return launch_release(launch, why);
}

static void tell_news(struct session *session)
{
    report_lines("", &session->sources.run.news);
    text_clear(&session->sources.run.news);
}

int session_start(struct session *session, struct text *why)
{
    /* In this order no mapping is missed: those made from now on are reported, and the earlier ones are listed. */
    int result = start_kernel(session, why);
    if (result == 0)
        result = start_recorder(session, why);
    if (result < 0)
        return result;
    const struct source_needs needs = sources_needs(session->options.kinds);
    privileges_drop(session->options.launch != NULL, needs.waiting_threads || needs.looks);
    errand_set_urgency(is_urgent, session);
    result = watchdog_start();
    if (result < 0)
        return EXPLAIN(why, result, "cannot start a thread: %s", strerror(-result));
    result = start_sources(session);
    if (result < 0)
        text_printf(why, "cannot watch the processes: %s", result == -EMFILE ? OUT_OF_DESCRIPTORS : strerror(-result));
    else
        result = sources_start(&session->sources, why);
    if (result < 0) {
        session_stop(session);
        return result;
    }
    tell_news(session);
    return session->options.launch ? start_command(session, why) : 0;
}

/* Waking up is much of the cost. What is new or frees code soon would lose names by a later look, which a profile risks
 * only where a perf map shows that no code is being made. */
static bool may_rest(const struct session *session, uint64_t now)
{
    ARRAY_FOREACH(slot, &session->roster.subjects) {
        const struct subject *subject = *slot;
        const bool has_settled = session->options.is_daemon
                                     ? now - subject->opened_at >= AGE_FOR_REST
                                     : name_files_are_quiet_since(&subject->attachment.files, now - QUIET_FOR_REST);
        if (subject->state == SUBJECT_SAMPLED &&
            (!has_settled || subject->model->methods.has_seen_reuse || subject->sampled.events.stream.events.fd >= 0))
            return false;
    }
    return !session->options.launch;
}

static uint64_t next_tick(const struct session *session)
{
    const uint64_t now = clock_now();
    const uint64_t period = SECONDS(1) / session->options.hz;
    uint64_t tick = may_rest(session, now) ? RESTING_TICK : TICK;
    if (now < session->intake.hurry_until)
        tick = MIN(tick, MAX(HURRIED_TICK, period * 3 / 4));
    ARRAY_FOREACH(subject, &session->roster.subjects)
        if (attachment_is_busy(&(*subject)->attachment))
            tick = MIN(tick, HURRIED_TICK);
    return MIN(now + tick, sources_next_time(&session->sources));
}

static void take_signal(struct session *session)
{
    struct signalfd_siginfo signal;
    if (read(session->signal_fd, &signal, sizeof(signal)) <= 0)
        return;
    if (signal.ssi_signo == SIGHUP && session->options.is_daemon) {
        session->wants_reload = true;
        return;
    }
    /* A command gets the signal too, and the time to end. The terminal has sent it its own. */
    if (session->options.launch && signal.ssi_code != SI_KERNEL)
        launch_signal(session->options.launch, (int)signal.ssi_signo);
    session->is_interrupted = !session->options.launch || session->has_spared_command;
    session->has_spared_command = true;
}

/* A drain stops early once it has taken much memory, so that the budget is looked at in between. */
static void drain(struct session *session)
{
    bool has_surged = true;
    for (unsigned i = 0; i < MAX_DRAINS_AT_ONCE && has_surged; i++) {
        intake_drain(&session->intake);
        has_surged = roster_has_surged(&session->roster);
        upkeep_limit_memory(&session->upkeep);
    }
}

static void join_children(struct session *session, pid_t noticed)
{
    if (noticed) /* the lineage lacks it if the kernel's events were lost */
        roster_join_child(&session->roster, noticed);
    if (session->intake.drained_until == session->intake.known_until)
        roster_join_descendants(&session->roster);
}

/* Before dnprof stands still, it takes back all that a target could wait on, or that must not go unwatched. Sampling
 * goes on into the ring. */
static void heed_watchdog(struct session *session)
{
    const bool is_stopping = watchdog_owes_stop();
    if (watchdog_feed() || is_stopping) {
        tracer_free(TAKE(session->tracer));
        sources_pause_events(&session->sources);
        if (is_stopping) {
            roster_pause_all(&session->roster);
            watchdog_pay_stop();
        }
        if (session->options.launch && !launch_has_ended(session->options.launch))
            (void)start_tracer(session);
    }
    if (session->tracer)
        watchdog_guard(tracer_fd(session->tracer));
    ARRAY_FOREACH(process, &session->sources.run.processes)
        if ((*process)->events.stream.events.fd >= 0)
            watchdog_guard((*process)->events.stream.events.fd);
}

bool session_step(struct session *session, uint64_t deadline)
{
    struct epoll_event events[64];
    const int timeout = clock_milliseconds_until(MIN(deadline, next_tick(session)));
    const int count = epoll_wait(session->epoll_fd, events, COUNT_OF(events), timeout);
    heed_watchdog(session);
    const bool is_last = clock_now() >= deadline;
    sources_poll(&session->sources, is_last);
    const struct tracer_notice notice =
        session->tracer ? tracer_next_notice(session->tracer) : (struct tracer_notice){0};
    drain(session); /* first, as the last samples of a process that has exited are still its own */
    if (sources_needs(session->options.kinds).every_process)
        join_children(session, notice.pid);
    tracer_let_go(session->tracer, notice);
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr == session)
            take_signal(session);
        else if (events[i].data.ptr)
            roster_end(&session->roster, events[i].data.ptr, SUBJECT_EXITED);
    }
    tell_news(session);
    ARRAY_FOREACH(subject, &session->roster.subjects)
        if (session->options.keeps_circumstances && (*subject)->state == SUBJECT_SAMPLED)
            subject_note_circumstances(*subject);
    const bool has_source = session->options.kinds & ~session->sources.run.stopped_kinds;
    if (session->is_interrupted || !has_source || clock_now() >= deadline) {
        /* A slow step may have run past the end, and threads that waited meanwhile are not counted yet. */
        if (!is_last)
            sources_poll(&session->sources, true);
        return false;
    }

    roster_advance(&session->roster);
    upkeep_advance(&session->upkeep);
    if (session->options.launch)
        return !launch_has_ended(session->options.launch);
    return roster_count_sampled(&session->roster) > 0 || session->roster.skipped.count > 0 || session->options.rules;
}

void session_reconfigure(struct session *session, const struct session_options *options)
{
    session->options = *options;
    session->sources.run.hz = session->intake.aggregator.options.hz = options->hz;
    upkeep_set_budget(&session->upkeep, options->max_memory);
    roster_reconfigure(&session->roster, &options->attach, options->rules);
}

void session_check_cpus(struct session *session)
{
    if (session->misses_cpus || !sampler_misses_cpus(session->sampler))
        return;
    session->misses_cpus = true;
    report_new_cpu();
}

void session_stop(struct session *session)
{
    session->roster.options.rules = NULL; /* no more processes are to join */
    session_check_cpus(session);
    sampler_stop(session->sampler);
    errand_set_urgency(NULL, NULL);
    session->stopped_at = clock_now();
    session->upkeep.next_sum = 0; /* so that the last losses of names are reported too */
    sources_stop(&session->sources);
    drain(session);
    tracer_free(TAKE(session->tracer));
    sources_finish_events(&session->sources);
    roster_end_all(&session->roster);
    watchdog_end();
}

static void keep_comments(struct session *session, enum event_kind kind)
{
    AUTO_TEXT struct text lines = {0};
    const bool is_helped = kind == EVENT_EXCEPTION && session->options.calls.is_for_exceptions;
    sources_comment(&session->sources, is_helped ? EVENT_CALLS : kind, &lines);
    ARRAY_FOREACH(subject, &session->roster.subjects)
        circumstances_add_comments(&(*subject)->circumstances, &lines);
    if (session->options.launch && launch_has_ended(session->options.launch))
        text_add(&lines, PROFILE_JOB_COMMENT "\n");
    for (char *rest = lines.bytes; rest && *rest;) {
        const char *line = strsep(&rest, "\n");
        (void)profile_add_comment(&session->intake.aggregator.named.profiles[kind], line);
        recorder_comment(session->recorder, kind, line);
    }
}

int session_collect(struct session *session, uint64_t start, uint64_t end, struct bundle *bundle)
{
    EVENT_FOREACH(kind, session->options.kinds)
        keep_comments(session, kind);
    if (session->options.is_daemon)
        upkeep_end_window(&session->upkeep);
    const int result = session->options.is_daemon ? 0 : intake_name_samples(&session->intake);
    const int earlier_result = session->upkeep.error;
    session->upkeep.error = 0;
    aggregator_collect(&session->intake.aggregator, start, end, bundle);
    return MIN(result, earlier_result);
}

void session_done(struct session *session)
{
    tracer_free(session->tracer);
    watchdog_end();
    errand_set_urgency(NULL, NULL);
    intake_done(&session->intake);
    roster_done(&session->roster);
    sources_done(&session->sources);
    recorder_free(session->recorder);
    task_events_free(session->task_events);
    breakpoints_free(session->breakpoints);
    sampler_free(session->sampler);
    close_fd(&session->epoll_fd);
    close_fd(&session->signal_fd);
}
