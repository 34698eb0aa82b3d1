#include "userspace/capture/session.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "userspace/capture/privileges.h"
#include "userspace/message.h"

#define TICK MILLISECONDS(50)
/* A sample in a new dynamic method may go unnamed until memory has been read twice, so while such samples come, memory
 * is read more often. */
#define HURRIED_TICK MILLISECONDS(8)
#define HURRY_AFTER_UNSETTLED SECONDS(3)
#define HURRY_AT_START MILLISECONDS(200)
#define MAX_DRAIN MILLISECONDS(100)

static int poll_on(const struct session *session, int fd, uint32_t events, void *tag)
{
    struct epoll_event wanted = {.events = events, .data.ptr = tag};
    return epoll_ctl(session->epoll_fd, EPOLL_CTL_ADD, fd, &wanted) < 0 ? -errno : 0;
}

int session_init(struct session *session, const struct session_options *options)
{
    *session = (struct session){.options = *options, .epoll_fd = -1, .signal_fd = -1};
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
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        (void)sigaddset(&ending, SIGHUP);
    (void)sigprocmask(SIG_BLOCK, &ending, NULL);
    session->signal_fd = signalfd(-1, &ending, SFD_NONBLOCK | SFD_CLOEXEC);
    session->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (session->signal_fd < 0 || session->epoll_fd < 0 || poll_on(session, session->signal_fd, EPOLLIN, session) < 0)
        return FAIL(-EMFILE, "cannot set up the event loop: %s", strerror(errno));
    return 0;
}

static struct subject *find_subject(const struct session *session, pid_t pid)
{
    struct subject *subject = hash_map_pointer(&session->subject_by_pid, (uint64_t)pid);
    return subject && !subject->has_exited ? subject : NULL;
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
    const int result = find_subject(session, pid) ? 0 : add_subject(session, pid, &owner);
    switch (result) {
    case 0:
        return 0;
    case -ESRCH:
        return FAIL(result, "there is no process with pid %d: find the right one with `pgrep -a dotnet`", pid);
    case -ENOTDIR:
        return FAIL(result, "%d is a thread of process %d: use --pid %d, with --by thread to tell its threads apart",
                    pid, owner, owner);
    case -ENXIO:
        return FAIL(result, "pid %d is a kernel thread or has exited: give the pid of a running program", pid);
    case -EACCES:
    case -EPERM:
        return FAIL(result, "not allowed to read process %d: run as root, or with CAP_SYS_PTRACE and CAP_DAC_OVERRIDE",
                    pid);
    default:
        return FAIL(result, "cannot open process %d: %s", pid, strerror(-result));
    }
}

/* The same pid goes on as a new subject, as nothing that was known of it holds any longer. */
static void follow_exec(struct session *session, struct subject *subject)
{
    const pid_t pid = subject->process.pid;
    pid_t owner;
    attachment_end(&subject->attachment, true);
    if (live_process_has_exited(&subject->process) || add_subject(session, pid, &owner) < 0)
        return;
    subject->has_run_exec = true;
    subject_read_mappings(find_subject(session, pid));
}

static void apply_task_events(struct session *session, uint64_t time)
{
    for (const struct task_event *event; (event = task_events_next(session->task_events, time));) {
        struct subject *subject = find_subject(session, event->pid);
        if (event->kind == TASK_EVENT_LOSS) {
            HASH_MAP_FOREACH(slot, &session->subject_by_pid)
                subject_read_mappings(slot->pointer);
        } else if (subject && event->kind == TASK_EVENT_MAPPING) {
            (void)process_view_add_mapping(subject->view, &event->mapping);
        } else if (subject && event->time > subject->opened_at) {
            follow_exec(session, subject);
        }
    }
}

/* Code is mapped and listed before it runs, so after this all is known that earlier samples need. */
static void catch_up(struct session *session)
{
    session->known_until = clock_now();
    task_events_collect(session->task_events);
    ARRAY_FOREACH(subject, &session->subjects)
        name_files_read(&(*subject)->attachment.files);
}

static void count_sample(struct session *session, struct subject *subject, const struct sample_record *sample)
{
    subject_walk(subject, sample, &session->walk);
    if (subject->view->methods.last_unsettled_time == sample->time)
        session->hurry_until = sample->time + HURRY_AFTER_UNSETTLED;

    struct frame *kernel[RECORD_MAX_KERNEL_FRAMES];
    const size_t kernel_depth = MIN(sample->kernel_depth, COUNT_OF(kernel));
    for (size_t i = 0; i < kernel_depth; i++)
        kernel[i] = sampler_kernel_frame(session->sampler, sample->kernel_stack[i] - (i > 0));
    char thread_name[sizeof(sample->thread_name) + 1] = {0};
    memcpy(thread_name, sample->thread_name, sizeof(sample->thread_name));

    if (tally_add(&session->tally, subject->index, thread_name, &session->walk, kernel, kernel_depth) < 0) {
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
    struct subject *subject = find_subject(session, (pid_t)sample->pid);
    if (subject)
        count_sample(session, subject, sample);
    return session->known_until < session->drain_deadline;
}

static void drain(struct session *session)
{
    catch_up(session);
    session->drain_deadline = session->known_until + MAX_DRAIN;
    if (sampler_drain(session->sampler))
        apply_task_events(session, session->known_until);
}

static bool is_watched(void *session, pid_t pid)
{
    return find_subject(session, pid) != NULL;
}

int session_start(struct session *session)
{
    int result = sampler_new(session->options.hz, take_sample, session, &session->sampler);
    if (result < 0)
        return result;
    (void)malloc_trim(0); /* libbpf has just freed its copy of the kernel's types */

    /* In this order no mapping is missed: those made from now on are reported, and the earlier ones are listed. */
    result = task_events_new(is_watched, session, &session->task_events);
    if (result == 0)
        result = poll_on(session, task_events_fd(session->task_events), EPOLLIN, NULL);
    if (result == 0)
        result = poll_on(session, sampler_fd(session->sampler), EPOLLIN | EPOLLET, NULL);
    if (result < 0)
        return FAIL(result, "cannot follow the kernel's process events: %s", strerror(-result));
    privileges_drop();
    ARRAY_FOREACH(subject, &session->subjects) {
        subject_read_mappings(*subject);
        process_view_prepare((*subject)->view);
        attachment_advance(&(*subject)->attachment);
    }

    session->started_at = clock_now();
    session->hurry_until = session->started_at + HURRY_AT_START;
    for (size_t i = 0; i < session->subjects.count && result == 0; i++)
        result = sampler_watch(session->sampler, session->subjects.items[i]->process.pid);
    if (result < 0) {
        session_stop(session);
        return FAIL(result, "cannot watch that many processes: %s", strerror(-result));
    }
    return 0;
}

static uint64_t next_tick(const struct session *session)
{
    const uint64_t now = clock_now();
    bool is_hurried = now < session->hurry_until;
    ARRAY_FOREACH(subject, &session->subjects)
        is_hurried |= attachment_is_busy(&(*subject)->attachment);
    return now + (is_hurried ? HURRIED_TICK : TICK);
}

static void take_exit(struct session *session, struct subject *subject)
{
    sampler_unwatch(session->sampler, subject->process.pid);
    drain(session);
    subject->has_exited = !subject->has_run_exec;
    attachment_end(&subject->attachment, true);
}

bool session_step(struct session *session, uint64_t deadline)
{
    struct epoll_event events[64];
    const int timeout = clock_milliseconds_until(MIN(deadline, next_tick(session)));
    const int count = epoll_wait(session->epoll_fd, events, COUNT_OF(events), timeout);
    for (int i = 0; i < count; i++) {
        struct signalfd_siginfo signal;
        if (events[i].data.ptr == session)
            session->is_interrupted |= read(session->signal_fd, &signal, sizeof(signal)) > 0;
        else if (events[i].data.ptr)
            take_exit(session, events[i].data.ptr);
    }
    if (session->is_interrupted || clock_now() >= deadline)
        return false;
    drain(session);

    bool has_live_subject = false;
    ARRAY_FOREACH(subject, &session->subjects) {
        attachment_advance(&(*subject)->attachment);
        has_live_subject |= !(*subject)->has_exited && !(*subject)->has_run_exec;
    }
    return has_live_subject;
}

void session_stop(struct session *session)
{
    ARRAY_FOREACH(subject, &session->subjects)
        sampler_unwatch(session->sampler, (*subject)->process.pid);
    session->stopped_at = clock_now();
    drain(session);
    session->counts.lost += sampler_lost(session->sampler);

    ARRAY_FOREACH(subject, &session->subjects)
        attachment_end(&(*subject)->attachment, live_process_has_exited(&(*subject)->process));
    /* The targets work at the same time, and each exchange has its own deadline. */
    ARRAY_FOREACH(subject, &session->subjects) {
        struct attachment *attachment = &(*subject)->attachment;
        for (; attachment_is_busy(attachment); attachment_advance(attachment)) {
            struct pollfd reply = {.fd = attachment->exchange.fd, .events = POLLIN};
            (void)poll(&reply, 1, clock_milliseconds_until(attachment->exchange.deadline));
        }
    }
}

struct label_source {
    const struct session *session;
    char pid[16];
};

static void find_labels(void *context, uint32_t index, const char *labels[LABEL_COUNT])
{
    struct label_source *source = context;
    const struct subject *subject = source->session->subjects.items[index];
    (void)snprintf(source->pid, sizeof(source->pid), "%d", subject->process.pid);
    labels[LABEL_PID] = source->pid;
    labels[LABEL_SERVICE] = subject_service(subject);
}

int session_collect(struct session *session, struct profile *profile)
{
    struct label_source source = {.session = session};
    const int result = tally_resolve(&session->tally, find_labels, &source, profile);
    tally_done(&session->tally);
    return result < 0 ? FAIL(result, "out of memory") : 0;
}

void session_done(struct session *session)
{
    tally_done(&session->tally);
    ARRAY_DONE(&session->walk.frames);
    ARRAY_FOREACH(subject, &session->subjects)
        subject_free(*subject);
    ARRAY_DONE(&session->subjects);
    hash_map_done(&session->subject_by_pid);
    module_cache_done(&session->modules);
    task_events_free(session->task_events);
    sampler_free(session->sampler);
    close_fd(&session->epoll_fd);
    close_fd(&session->signal_fd);
}
