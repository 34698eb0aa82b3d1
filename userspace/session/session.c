#include "userspace/session/session.h"

#include <malloc.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/session/intake.h"
#include "userspace/session/roster.h"
#include "userspace/session/upkeep.h"
#include "userspace/support/message.h"
#include "userspace/support/privileges.h"
#include "userspace/support/signals.h"
#include "userspace/support/watchdog.h"

#define TICK MILLISECONDS(100)
#define IDLE_TICK MILLISECONDS(250)
/* A sample in a new dynamic method may go unnamed until memory has been read twice, so while such samples come, memory
 * is read more often. */
#define HURRIED_TICK MILLISECONDS(8)
#define HURRY_AT_START MILLISECONDS(200)
#define DESCRIPTORS_FOR_SAMPLER 16 /* and two for each CPU */
#define MAX_DRAINS_AT_ONCE 8

int session_poll_on(const struct session *session, int fd, uint32_t events, void *tag)
{
    struct epoll_event wanted = {.events = events, .data.ptr = tag};
    return epoll_ctl(session->epoll_fd, EPOLL_CTL_ADD, fd, &wanted) < 0 ? -errno : 0;
}

static void name_kernel(void *context, uint64_t address, struct text *out)
{
    sampler_name_kernel(((const struct session *)context)->sampler, address, out);
}

/* One file, perf map or set of methods may take a quarter of the budget. */
static void apply_budget(struct session *session)
{
    const uint64_t budget = session->options.max_memory;
    allowance_set_limit(budget ? budget / 4 : ALLOWANCE_DEFAULT_LIMIT);
    /* Or the symbols of any number of files would be read at the end of a window, with no check in between. */
    session->modules.names_at_once = budget > 0;
}

/* Asked beforehand, as much that fails for lack of a descriptor looks like another fault. */
static int check_descriptors(void)
{
    const unsigned needed = DESCRIPTORS_FOR_SAMPLER + 2 * (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
    return io_has_spare_descriptors(ROSTER_RESERVED_DESCRIPTORS + needed)
               ? 0
               : FAIL(-EMFILE, "cannot start: " OUT_OF_DESCRIPTORS);
}

int session_init(struct session *session, const struct session_options *options)
{
    *session = (struct session){.options = *options, .epoll_fd = -1, .signal_fd = -1, .modules.pdbs = options->pdbs};
    session->discovery = (struct discovery){.rules = options->rules, .modules = &session->modules};
    session->counter = (struct counter){options->event, options->hz, name_kernel, .kernel_context = session};
    apply_budget(session);
    int result = privileges_check();
    if (result == 0)
        result = check_descriptors();
    if (result < 0)
        return result;
    session->signal_fd = signals_catch(options->is_daemon);
    session->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (session->signal_fd < 0 || session->epoll_fd < 0 ||
        session_poll_on(session, session->signal_fd, EPOLLIN, session) < 0)
        return FAIL(-EMFILE, "cannot set up the event loop: %s", strerror(errno));
    return 0;
}

int session_add(struct session *session, pid_t pid)
{
    pid_t owner = 0;
    const int result = session_find(session, pid) ? 0 : roster_add(session, pid, &owner);
    if (result < 0)
        return subject_explain_failure(result, pid, owner);
    if (check_descriptors() < 0)
        return -EMFILE;
    struct diagnostics *diagnostics = &session_find(session, pid)->diagnostics;
    if (session->options.event == EVENT_ALLOC && diagnostics_has_started(diagnostics->process) > 0 &&
        diagnostics_check(diagnostics, IPC_COLLECT_TRACING) < 0)
        return FAIL(-ENOENT, "no allocations of pid %d: %s", pid, text_string(&diagnostics->trouble));
    return 0;
}

static int start_sampler(struct session *session)
{
    const struct session_options *options = &session->options;
    const struct sampler_options sampling = {
        .hz = options->hz,
        .has_timers = options->event != EVENT_ALLOC,
        .follows_forks = options->launch != NULL,
        .finds_waits = options->event == EVENT_WALL,
    };
    int result = sampler_new(&sampling, intake_take_sample, session, &session->sampler);
    if (result < 0)
        return result;
    (void)malloc_trim(0); /* libbpf has just freed its copy of the kernel's types */

    result = task_events_new(intake_wants_event, session, &session->task_events);
    if (result == 0)
        result = session_poll_on(session, task_events_fd(session->task_events), EPOLLIN, NULL);
    if (result == 0)
        result = session_poll_on(session, sampler_fd(session->sampler), EPOLLIN | EPOLLET, NULL);
    if (result < 0)
        return FAIL(result, "cannot follow the kernel's process events: %s", strerror(-result));
    if (!options->capture_path)
        return 0;
    return recorder_new(options->capture_path, &session->counter, options->pdbs,
                        options->rules && options->rules->rules.count == 0, &session->recorder);
}

static int start_tracer(struct session *session)
{
    const int result =
        tracer_new(session->options.launch, session->sampler, session->options.event != EVENT_CPU, &session->tracer);
    return result < 0 ? result : session_poll_on(session, tracer_fd(session->tracer), EPOLLIN, NULL);
}

static int start_command(struct session *session)
{
    struct launch *launch = session->options.launch;
    int result = sampler_watch(session->sampler, launch->pid, NULL);
    if (result == 0)
        result = lineage_add_root(&session->lineage, launch->pid);
    if (result == 0)
        result = start_tracer(session);
    if (result == 0)
        result = session_poll_on(session, launch->pid_fd, EPOLLIN, NULL);
    return result < 0 ? FAIL(result, "cannot follow the command: %s", strerror(-result)) : launch_release(launch);
}

int session_start(struct session *session)
{
    /* In this order no mapping is missed: those made from now on are reported, and the earlier ones are listed. */
    int result = start_sampler(session);
    if (result < 0)
        return result;
    privileges_drop(session->options.launch != NULL, session->options.event == EVENT_WALL);
    result = watchdog_start();
    for (size_t i = 0; i < session->subjects.count && result == 0; i++)
        result = roster_prepare(session, session->subjects.items[i]);
    roster_list_processes(session);

    session->started_at = session->waits_until = clock_now();
    session->hurry_until = session->started_at + HURRY_AT_START;
    for (size_t i = 0; i < session->subjects.count && result == 0; i++)
        result = roster_watch(session, session->subjects.items[i]);
    if (result < 0) {
        session_stop(session);
        return FAIL(result, "cannot watch the processes: %s",
                    result == -EMFILE ? OUT_OF_DESCRIPTORS : strerror(-result));
    }
    session->has_backlog = session->options.event == EVENT_ALLOC;
    return session->options.launch ? start_command(session) : 0;
}

static uint64_t next_tick(const struct session *session)
{
    const uint64_t now = clock_now();
    const uint64_t period = SECONDS(1) / session->options.hz;
    const bool is_idle = session_count_sampled(session) == 0 && !session->options.launch;
    uint64_t tick = is_idle ? IDLE_TICK : TICK;
    if (now < session->hurry_until)
        tick = MIN(tick, MAX(HURRIED_TICK, period * 3 / 4));
    ARRAY_FOREACH(subject, &session->subjects)
        if (attachment_is_busy(&(*subject)->attachment) || allocations_are_awaited(&(*subject)->allocations))
            tick = MIN(tick, HURRIED_TICK);
    if (session->has_backlog)
        return now;
    return session->options.event == EVENT_WALL ? MIN(now + tick, session->next_waits) : now + tick;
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

static void find_labels(void *context, uint32_t index, const char *labels[LABEL_COUNT])
{
    const struct session *session = context;
    if (index != COUNTER_NO_SUBJECT)
        subject_labels(session->subjects.items[index], labels);
}

int session_name_samples(struct session *session)
{
    ARRAY_FOREACH(subject, &session->subjects)
        counter_note_process(&session->counter, (uint32_t)(*subject)->process.pid, (*subject)->opened_at,
                             (*subject)->state == SUBJECT_SAMPLED ? clock_now() : (*subject)->ended_at);
    const int result = counter_name(&session->counter, find_labels, session);
    sampler_forget_waits(session->sampler);
    recorder_forget_frames(session->recorder);
    return result < 0 ? FAIL(result, "out of memory") : 0;
}

/* A drain stops early once it has taken much memory, so that the budget is looked at in between. */
static void drain(struct session *session)
{
    bool has_surged = true;
    for (unsigned i = 0; i < MAX_DRAINS_AT_ONCE && has_surged; i++) {
        intake_drain(session);
        has_surged = session_has_surged(session);
        upkeep_limit_memory(session);
    }
}

static void take_notice(struct session *session, struct tracer_notice notice)
{
    if (session->options.event != EVENT_CPU) {
        /* One that was opened at its birth may have been in the middle of this exec, with no command line yet. */
        struct subject *subject = session_find(session, notice.pid);
        if (subject && notice.moment == TRACER_EXEC)
            roster_end(session, subject, SUBJECT_REPLACED);
        roster_join(session, notice.pid); /* no timer may ever find it */
    }
    tracer_let_go(session->tracer, notice);
}

/* Takes back all that a target could wait on, or that must not go unwatched. Sampling goes on into the ring. */
static void let_go(struct session *session, bool is_stopping)
{
    tracer_free(TAKE(session->tracer));
    for (size_t i = 0; i < session->subjects.count && is_stopping; i++)
        attachment_pause(&session->subjects.items[i]->attachment);
    for (size_t i = 0; i < session->subjects.count; i++)
        allocations_pause(&session->subjects.items[i]->allocations);
    for (size_t i = 0; i < session->subjects.count && is_stopping; i++)
        attachment_wait(&session->subjects.items[i]->attachment);
}

static void heed_watchdog(struct session *session)
{
    const bool is_stopping = watchdog_owes_stop();
    if (watchdog_feed() || is_stopping) {
        let_go(session, is_stopping);
        if (is_stopping)
            watchdog_pay_stop();
        if (session->options.launch && !launch_has_ended(session->options.launch))
            (void)start_tracer(session);
    }
    if (session->tracer)
        watchdog_guard(tracer_fd(session->tracer));
    ARRAY_FOREACH(subject, &session->subjects)
        if ((*subject)->allocations.stream.events.fd >= 0)
            watchdog_guard((*subject)->allocations.stream.events.fd);
}

bool session_step(struct session *session, uint64_t deadline)
{
    struct epoll_event events[64];
    const int timeout = clock_milliseconds_until(MIN(deadline, next_tick(session)));
    const int count = epoll_wait(session->epoll_fd, events, COUNT_OF(events), timeout);
    heed_watchdog(session);
    if (session->options.event == EVENT_WALL && clock_now() >= MIN(session->next_waits, deadline))
        intake_take_waits(session);
    const struct tracer_notice notice =
        session->tracer ? tracer_next_notice(session->tracer) : (struct tracer_notice){0};
    drain(session); /* first, as the last samples of a process that has exited are still its own */
    if (notice.pid)
        take_notice(session, notice);
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr == session)
            take_signal(session);
        else if (events[i].data.ptr)
            roster_end(session, events[i].data.ptr, SUBJECT_EXITED);
    }
    if (session->is_interrupted || clock_now() >= deadline)
        return false;

    ARRAY_FOREACH(subject, &session->subjects) {
        subject_advance(*subject);
        if ((*subject)->awaits_hijack && (*subject)->state == SUBJECT_SAMPLED && (*subject)->model->runtime_module)
            (void)roster_watch(session, *subject);
    }
    upkeep_advance(session);
    if (session->options.launch)
        return !launch_has_ended(session->options.launch);
    return session_count_sampled(session) > 0 || session->skipped.count > 0 || session->options.rules;
}

void session_reconfigure(struct session *session, const struct session_options *options)
{
    const struct attach_options *old = &session->options.attach;
    const bool attaches_alike =
        old->mode == options->attach.mode && old->wants_jitdump == options->attach.wants_jitdump;
    session->options = *options;
    session->counter.hz = options->hz;
    session->discovery.rules = options->rules;
    session->skipped.count = 0;
    apply_budget(session);
    ARRAY_FOREACH(subject, &session->subjects)
        if (!attaches_alike || !label_rules_choose(options->rules, &(*subject)->labels))
            roster_end(session, *subject, SUBJECT_RELEASED);
    roster_list_processes(session);
}

void session_check_cpus(struct session *session)
{
    if (session->misses_cpus || !sampler_misses_cpus(session->sampler))
        return;
    session->misses_cpus = true;
    warning("a CPU has come online since the start, and what runs on it is not sampled: start dnprof again");
}

void session_stop(struct session *session)
{
    session->options.rules = NULL;
    session_check_cpus(session);
    sampler_stop(session->sampler);
    session->stopped_at = clock_now();
    session->next_sum = 0; /* so that the last losses of names are reported too */
    drain(session);
    tracer_free(TAKE(session->tracer));
    intake_finish_events(session);

    /* The targets work at the same time, and each exchange has its own deadline. */
    ARRAY_FOREACH(subject, &session->subjects)
        roster_end(session, *subject,
                   live_process_has_exited(&(*subject)->process) ? SUBJECT_EXITED : SUBJECT_RELEASED);
    ARRAY_FOREACH(subject, &session->subjects) {
        attachment_wait(&(*subject)->attachment);
        subject_record_labels(*subject);
    }
    watchdog_end();
}

int session_collect(struct session *session, struct profile *profile)
{
    const int result = session->options.is_daemon ? upkeep_end_window(session) : session_name_samples(session);
    counter_collect(&session->counter, profile);
    return result;
}

void session_done(struct session *session)
{
    tracer_free(session->tracer);
    watchdog_end();
    counter_done(&session->counter);
    ARRAY_FOREACH(subject, &session->subjects)
        subject_free(*subject);
    ARRAY_DONE(&session->subjects);
    ARRAY_DONE(&session->skipped);
    hash_map_done(&session->subject_by_pid);
    lineage_done(&session->lineage);
    discovery_done(&session->discovery);
    module_cache_done(&session->modules);
    recorder_free(session->recorder);
    task_events_free(session->task_events);
    sampler_free(session->sampler);
    close_fd(&session->epoll_fd);
    close_fd(&session->signal_fd);
}
