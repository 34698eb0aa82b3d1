#include "userspace/capture/session.h"

#include <malloc.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "userspace/capture/privileges.h"
#include "userspace/message.h"

#define MIN_TICK MILLISECONDS(50)
#define MAX_TICK MILLISECONDS(100)
#define IDLE_TICK MILLISECONDS(250)
/* A sample in a new dynamic method may go unnamed until memory has been read twice, so while such samples come, memory
 * is read more often. */
#define HURRIED_TICK MILLISECONDS(8)
#define HURRY_AFTER_UNSETTLED SECONDS(3)
#define HURRY_AT_START MILLISECONDS(200)
#define MAX_DRAIN MILLISECONDS(100)
#define MIN_LISTING_INTERVAL SECONDS(2)
#define PERIODS_BETWEEN_READS 10
#define MAX_ENDED_SUBJECTS 8
#define MAX_ENDED_CHILDREN 100
#define NO_SUBJECT UINT32_MAX

static int poll_on(const struct session *session, int fd, uint32_t events, void *tag)
{
    struct epoll_event wanted = {.events = events, .data.ptr = tag};
    return epoll_ctl(session->epoll_fd, EPOLL_CTL_ADD, fd, &wanted) < 0 ? -errno : 0;
}

int session_init(struct session *session, const struct session_options *options)
{
    *session = (struct session){.options = *options, .epoll_fd = -1, .signal_fd = -1};
    session->discovery = (struct discovery){.rules = options->rules, .modules = &session->modules};
    const int result = privileges_check();
    if (result < 0)
        return result;

    /* These must not end dnprof before it has cleaned up in the targets. Under nohup, SIGHUP stays ignored. */
    struct sigaction hang_up;
    sigset_t ending;
    (void)sigemptyset(&ending);
    (void)sigaddset(&ending, SIGINT);
    (void)sigaddset(&ending, SIGTERM);
    (void)sigaddset(&ending, SIGQUIT);
    if (options->is_service || (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN))
        (void)sigaddset(&ending, SIGHUP);
    (void)sigprocmask(SIG_BLOCK, &ending, NULL);
    session->signal_fd = signalfd(-1, &ending, SFD_NONBLOCK | SFD_CLOEXEC);
    session->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (session->signal_fd < 0 || session->epoll_fd < 0 || poll_on(session, session->signal_fd, EPOLLIN, session) < 0)
        return FAIL(-EMFILE, "cannot set up the event loop: %s", strerror(errno));
    return 0;
}

struct subject *session_find(const struct session *session, pid_t pid)
{
    struct subject *subject = hash_map_pointer(&session->subject_by_pid, (uint64_t)pid);
    return subject && subject->state == SUBJECT_SAMPLED ? subject : NULL;
}

size_t session_count_sampled(const struct session *session)
{
    size_t count = 0;
    ARRAY_FOREACH(subject, &session->subjects)
        count += (*subject)->state == SUBJECT_SAMPLED;
    return count;
}

static int add_subject(struct session *session, pid_t pid, pid_t *ret_owner)
{
    struct subject *subject;
    const int result = subject_new(pid, &session->options.attach, &session->modules, &subject, ret_owner);
    if (result < 0)
        return result;
    subject->index = (uint32_t)session->subjects.count;
    if (ARRAY_PUSH(&session->subjects, subject) < 0) {
        subject_free(subject);
        return -ENOMEM;
    }
    if (hash_map_set_pointer(&session->subject_by_pid, (uint64_t)pid, subject) < 0)
        return -ENOMEM;
    return poll_on(session, subject->process.pid_fd, EPOLLIN | EPOLLONESHOT, subject);
}

int session_add(struct session *session, pid_t pid)
{
    pid_t owner = 0;
    const int result = session_find(session, pid) ? 0 : add_subject(session, pid, &owner);
    return result < 0 ? subject_explain_failure(result, pid, owner) : 0;
}

static void prepare(struct subject *subject)
{
    subject_read_mappings(subject);
    process_view_prepare(subject->view);
    subject_advance(subject);
}

static void end_subject(struct session *session, struct subject *subject, enum subject_state state)
{
    if (subject->state == SUBJECT_SAMPLED) {
        if (!session->options.launch)
            sampler_unwatch(session->sampler, subject->process.pid);
        subject->state = state;
    }
    attachment_end(&subject->attachment, state != SUBJECT_RELEASED);
}

/* Adds a process while sampling is under way. It may have gone already, which is no error. */
static void join(struct session *session, pid_t pid)
{
    pid_t owner;
    if (add_subject(session, pid, &owner) < 0)
        return;
    prepare(session_find(session, pid));
    (void)sampler_watch(session->sampler, pid);
}

static void join_if_chosen(void *context, pid_t pid)
{
    struct session *session = context;
    if (!session_find(session, pid) && discovery_chooses(&session->discovery, pid, NULL))
        join(session, pid);
}

static void list_processes(struct session *session)
{
    session->last_listing = clock_now();
    if (session->options.rules)
        discovery_list_processes(join_if_chosen, session);
}

static void apply_task_event(struct session *session, const struct task_event *event)
{
    struct subject *subject = session_find(session, event->pid);
    if (!subject) {
        if (session->options.rules && event->kind == TASK_EVENT_MAPPING &&
            discovery_chooses(&session->discovery, event->pid, &event->mapping))
            join(session, event->pid);
        return;
    }
    if (event->time <= subject->opened_at) /* the list of its mappings has told that already */
        return;
    if (event->kind == TASK_EVENT_MAPPING) {
        (void)process_view_add_mapping(subject->view, &event->mapping);
        return;
    }

    /* After an exec nothing that was known holds. And if the subject has exited, it is a new process with its pid. */
    const bool has_exited = live_process_has_exited(&subject->process);
    end_subject(session, subject, has_exited ? SUBJECT_EXITED : SUBJECT_REPLACED);
    if (!session->options.rules && !session->options.launch && !has_exited)
        join(session, event->pid);
}

static void apply_task_events(struct session *session, uint64_t time)
{
    for (const struct task_event *event; (event = task_events_next(session->task_events, time));) {
        if (event->kind == TASK_EVENT_LOSS)
            session->has_lost_events = true;
        else
            apply_task_event(session, event);
    }
    if (!session->has_lost_events || time < session->last_listing + MIN_LISTING_INTERVAL)
        return;
    session->has_lost_events = false;
    ARRAY_FOREACH(subject, &session->subjects)
        if ((*subject)->state == SUBJECT_SAMPLED)
            subject_read_mappings(*subject);
    list_processes(session);
}

/* Code is mapped before it runs, so after this all the mappings are known that earlier samples need. */
static void catch_up(struct session *session)
{
    session->known_until = clock_now();
    task_events_collect(session->task_events);
}

static void count_sample(struct session *session, struct subject *subject, const struct sample_record *sample)
{
    subject_walk(subject, sample, &session->walk);
    if (subject && subject->view->methods.last_unsettled_time == sample->time)
        session->hurry_until = sample->time + HURRY_AFTER_UNSETTLED;

    struct frame *kernel[RECORD_MAX_KERNEL_FRAMES];
    const size_t kernel_depth = MIN(sample->kernel_depth, COUNT_OF(kernel));
    for (size_t i = 0; i < kernel_depth; i++)
        kernel[i] = sampler_kernel_frame(session->sampler, sample->kernel_stack[i] - (i > 0));
    char thread_name[sizeof(sample->thread_name) + 1] = {0};
    memcpy(thread_name, sample->thread_name, sizeof(sample->thread_name));

    if (tally_add(&session->tally, subject ? subject->index : NO_SUBJECT, thread_name, &session->walk, kernel,
                  kernel_depth) < 0) {
        session->counts.lost++;
        return;
    }
    session->counts.taken++;
    session->counts.truncated += session->walk.is_truncated;
    session->counts.inexact += session->walk.is_inexact;
}

static bool take_sample(void *context, const struct sample_record *sample)
{
    struct session *session = context;
    if (sample->time > session->known_until)
        catch_up(session);
    apply_task_events(session, sample->time);
    /* A launched process is held at its exit, so it need not be opened until it has a sample. */
    if (session->options.launch && !session_find(session, (pid_t)sample->pid))
        join(session, (pid_t)sample->pid);
    struct subject *subject = session_find(session, (pid_t)sample->pid);
    if (subject || session->options.launch)
        count_sample(session, subject, sample);
    return session->known_until < session->drain_deadline;
}

static void drain(struct session *session)
{
    catch_up(session);
    /* A sample makes its subject read its names. Reading between samples too narrows down when each was written. */
    const uint64_t pause = PERIODS_BETWEEN_READS * (SECONDS(1) / session->options.hz);
    ARRAY_FOREACH(subject, &session->subjects)
        subject_read_names(*subject, session->known_until - MIN(pause, session->known_until));
    session->drain_deadline = session->known_until + MAX_DRAIN;
    if (sampler_drain(session->sampler))
        apply_task_events(session, session->known_until);
    const uint64_t lost = sampler_lost(session->sampler);
    session->counts.lost += lost - session->lost_in_ring;
    session->lost_in_ring = lost;
}

static bool is_wanted(void *context, const struct task_event *event)
{
    const struct session *session = context;
    return session_find(session, event->pid) || (session->options.rules && event->kind == TASK_EVENT_MAPPING &&
                                                 discovery_may_be_runtime(&session->discovery, &event->mapping));
}

static int start_command(struct session *session)
{
    struct launch *launch = session->options.launch;
    int result = sampler_watch(session->sampler, launch->pid);
    if (result == 0)
        result = tracer_new(launch, session->sampler, &session->tracer);
    if (result == 0)
        result = poll_on(session, tracer_fd(session->tracer), EPOLLIN, NULL);
    if (result == 0)
        result = poll_on(session, launch->pid_fd, EPOLLIN, NULL);
    return result < 0 ? FAIL(result, "cannot follow the command: %s", strerror(-result)) : launch_release(launch);
}

int session_start(struct session *session)
{
    const struct sampler_options sampling = {.hz = session->options.hz, .follows_forks = session->options.launch};
    int result = sampler_new(&sampling, take_sample, session, &session->sampler);
    if (result < 0)
        return result;
    (void)malloc_trim(0); /* libbpf has just freed its copy of the kernel's types */

    /* In this order no mapping is missed: those made from now on are reported, and the earlier ones are listed. */
    result = task_events_new(is_wanted, session, &session->task_events);
    if (result == 0)
        result = poll_on(session, task_events_fd(session->task_events), EPOLLIN, NULL);
    if (result == 0)
        result = poll_on(session, sampler_fd(session->sampler), EPOLLIN | EPOLLET, NULL);
    if (result < 0)
        return FAIL(result, "cannot follow the kernel's process events: %s", strerror(-result));
    privileges_drop(session->options.launch != NULL);
    ARRAY_FOREACH(subject, &session->subjects)
        prepare(*subject);
    list_processes(session);

    session->started_at = clock_now();
    session->hurry_until = session->started_at + HURRY_AT_START;
    for (size_t i = 0; i < session->subjects.count && result == 0; i++)
        result = sampler_watch(session->sampler, session->subjects.items[i]->process.pid);
    if (result < 0) {
        session_stop(session);
        return FAIL(result, "cannot watch that many processes: %s", strerror(-result));
    }
    return session->options.launch ? start_command(session) : 0;
}

static uint64_t next_tick(const struct session *session)
{
    const uint64_t now = clock_now();
    const uint64_t period = SECONDS(1) / session->options.hz;
    uint64_t tick = session_count_sampled(session) > 0 || session->options.launch
                        ? MIN(MAX(2 * period, MIN_TICK), MAX_TICK)
                        : IDLE_TICK;
    if (now < session->hurry_until)
        tick = MIN(tick, MAX(HURRIED_TICK, period * 3 / 4));
    ARRAY_FOREACH(subject, &session->subjects)
        if (attachment_is_busy(&(*subject)->attachment))
            tick = HURRIED_TICK;
    return now + tick;
}

static void take_signal(struct session *session)
{
    struct signalfd_siginfo signal;
    if (read(session->signal_fd, &signal, sizeof(signal)) <= 0)
        return;
    if (signal.ssi_signo == SIGHUP && session->options.is_service) {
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
    if (index != NO_SUBJECT)
        subject_labels(session->subjects.items[index], labels);
}

static void forget_ended_subjects(struct session *session)
{
    size_t kept = 0;
    hash_map_done(&session->subject_by_pid);
    ARRAY_FOREACH(slot, &session->subjects) {
        struct subject *subject = *slot;
        if (subject->attachment.state == ATTACHMENT_DONE && subject->state != SUBJECT_SAMPLED) {
            subject_free(subject);
            continue;
        }
        process_view_trim(subject->view);
        subject->index = (uint32_t)kept;
        session->subjects.items[kept++] = subject;
        (void)hash_map_set_pointer(&session->subject_by_pid, (uint64_t)subject->process.pid, subject);
    }
    session->subjects.count = kept;
}

/* Once the frames have their names, nothing refers to the processes that they came from. */
static int name_tally(struct session *session, bool forgets)
{
    session->profile.period = SECONDS(1) / session->options.hz;
    const int result = tally_resolve(&session->tally, find_labels, session, &session->profile);
    tally_done(&session->tally);
    if (forgets)
        forget_ended_subjects(session);
    return result < 0 ? FAIL(result, "out of memory") : 0;
}

bool session_step(struct session *session, uint64_t deadline)
{
    struct epoll_event events[64];
    const int timeout = clock_milliseconds_until(MIN(deadline, next_tick(session)));
    const int count = epoll_wait(session->epoll_fd, events, COUNT_OF(events), timeout);
    const pid_t held = session->tracer ? tracer_next_held(session->tracer) : 0;
    drain(session); /* first, as the last samples of a process that has exited are still its own */
    if (held)
        tracer_let_go(session->tracer, held);
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr == session)
            take_signal(session);
        else if (events[i].data.ptr)
            end_subject(session, events[i].data.ptr, SUBJECT_EXITED);
    }
    if (session->is_interrupted || clock_now() >= deadline)
        return false;

    ARRAY_FOREACH(subject, &session->subjects)
        subject_advance(*subject);
    const size_t sampled = session_count_sampled(session);
    const size_t ended = session->subjects.count - sampled;
    if ((session->options.is_service && ended > MAX_ENDED_SUBJECTS) ||
        (session->options.launch && ended > MAX_ENDED_CHILDREN))
        (void)name_tally(session, true);
    if (session->options.launch)
        return !launch_has_ended(session->options.launch);
    return sampled > 0 || session->options.rules;
}

void session_reconfigure(struct session *session, const struct session_options *options)
{
    const struct attach_options *old = &session->options.attach;
    const bool attaches_alike =
        old->mode == options->attach.mode && old->wants_jitdump == options->attach.wants_jitdump;
    session->options = *options;
    session->discovery.rules = options->rules;
    ARRAY_FOREACH(subject, &session->subjects)
        if (!attaches_alike || !label_rules_choose(options->rules, &(*subject)->labels))
            end_subject(session, *subject, SUBJECT_RELEASED);
    list_processes(session);
}

void session_stop(struct session *session)
{
    session->options.rules = NULL;
    sampler_stop(session->sampler);
    session->stopped_at = clock_now();
    drain(session);
    tracer_free(TAKE(session->tracer));

    /* The targets work at the same time, and each exchange has its own deadline. */
    ARRAY_FOREACH(subject, &session->subjects)
        end_subject(session, *subject,
                    live_process_has_exited(&(*subject)->process) ? SUBJECT_EXITED : SUBJECT_RELEASED);
    ARRAY_FOREACH(subject, &session->subjects)
        attachment_wait(&(*subject)->attachment);
}

int session_collect(struct session *session, struct profile *profile)
{
    const int result = name_tally(session, session->options.is_service);
    *profile = session->profile;
    session->profile = (struct profile){0};
    return result;
}

void session_done(struct session *session)
{
    tracer_free(session->tracer);
    tally_done(&session->tally);
    profile_done(&session->profile);
    ARRAY_DONE(&session->walk.frames);
    ARRAY_FOREACH(subject, &session->subjects)
        subject_free(*subject);
    ARRAY_DONE(&session->subjects);
    hash_map_done(&session->subject_by_pid);
    discovery_done(&session->discovery);
    module_cache_done(&session->modules);
    task_events_free(session->task_events);
    sampler_free(session->sampler);
    close_fd(&session->epoll_fd);
    close_fd(&session->signal_fd);
}
