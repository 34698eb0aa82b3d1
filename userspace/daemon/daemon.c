#include "userspace/daemon/daemon.h"

#include <inttypes.h>
#include <malloc.h>

#include "base/clock.h"
#include "userspace/daemon/archiver.h"
#include "userspace/session/leftovers.h"
#include "userspace/session/report.h"
#include "userspace/session/session.h"
#include "userspace/support/message.h"

#define MIN_CLOCK_STEP MILLISECONDS(2000)
#define MIN_WINDOW_ON_DEMAND MILLISECONDS(500)
#define REPORT_AGE SECONDS(5) /* by then it is settled how a process is named, and a short-lived one has gone */

struct daemon {
    const struct config_sources *sources;
    struct config config;
    struct session session;
    struct store store;
    struct archiver archiver;
    struct counters counters;
    uint64_t wall_offset;
    uint64_t window_start, window_end; /* by the wall clock */
    uint64_t watchdog_interval, next_notice;
    size_t noticed_processes;
    bool is_losing_samples;
};

static void daemon_done(struct daemon *daemon)
{
    archiver_done(&daemon->archiver);
    store_close(&daemon->store);
    session_done(&daemon->session);
    config_done(&daemon->config);
}

static struct session_options session_options_of(const struct config *config)
{
    return (struct session_options){.kinds = EVENT_BIT(EVENT_CPU) | event_rules_kinds(&config->events, NULL),
                                    .event_rules = &config->events,
                                    .has_default_rate = true,
                                    .keeps_times = true,
                                    .hz = config->hz,
                                    .follows_awaits = config->follows_awaits,
                                    .keeps_traces = true,
                                    .keeps_circumstances = true,
                                    .attach = config->attach,
                                    .rules = &config->rules,
                                    .max_memory = config->max_memory,
                                    .is_daemon = true};
}

static int lock_store(struct store *store, const char *path)
{
    AUTO_TEXT struct text why = {0};
    const int result = store_lock(store, path, &why);
    if (result < 0)
        store_close(store);
    if (result == -EWOULDBLOCK)
        return FAIL(result, "another daemon is writing to the store %s: stop it, or choose another with --store", path);
    return result < 0
               ? FAIL(result, "cannot use %s as the store: %s; choose another with --store", path, text_string(&why))
               : 0;
}

static int start_archiver(struct daemon *daemon)
{
    const int result = archiver_start(&daemon->archiver, &daemon->config, &daemon->store, &daemon->counters);
    return result < 0 ? FAIL(result, "cannot start writing to the store: %s", strerror(-result)) : 0;
}

static uint64_t whole_milliseconds(uint64_t time)
{
    return time - time % MILLISECONDS(1);
}

/* Windows end at multiples of their length, so that those of a minute are the clock's minutes. */
static void open_window(struct daemon *daemon)
{
    const uint64_t offset = clock_wall_offset();
    const uint64_t now = whole_milliseconds(clock_now() + offset);
    const uint64_t length = daemon->config.window;
    const bool follows_last = now - daemon->window_end < MIN_CLOCK_STEP || daemon->window_end - now < MILLISECONDS(100);
    daemon->wall_offset = daemon->session.intake.aggregator.options.wall_offset = offset;
    daemon->window_start = follows_last ? daemon->window_end : now;
    daemon->window_end = (MAX(now, daemon->window_start) / length + 1) * length;
}

static void close_window(struct daemon *daemon)
{
    const uint64_t now = whole_milliseconds(clock_now() + daemon->wall_offset);
    if (now < daemon->window_end || now > daemon->window_end + MIN_CLOCK_STEP)
        daemon->window_end = MAX(now, daemon->window_start + MILLISECONDS(1));
    struct bundle bundle;
    if (session_collect(&daemon->session, daemon->window_start, daemon->window_end, &bundle) < 0)
        message_at(LOG_ERR, "out of memory: the window lacks samples");
    const struct profile *window = &bundle.profiles[EVENT_CPU];

    const struct sample_counts *counts = &daemon->session.intake.aggregator.counts[EVENT_CPU];
    _Atomic uint64_t *values = daemon->counters.values;
    const bool is_losing = counts->lost > values[COUNTER_LOST];
    if (is_losing && !daemon->is_losing_samples)
        warning("samples are being lost, as they come faster than they can be read: lower hz");
    daemon->is_losing_samples = is_losing;
    values[COUNTER_UNNAMED] += window->quality.unnamed;
    values[COUNTER_SAMPLES] = counts->taken;
    values[COUNTER_LOST] = counts->lost;
    values[COUNTER_TRUNCATED] = counts->truncated;
    values[COUNTER_INEXACT] = counts->inexact;
    values[COUNTER_LET_GO] = daemon->session.upkeep.let_go_count;
    values[COUNTER_LOST_NAMES] = daemon->session.upkeep.lost_names_count;
    values[GAUGE_SKIPPED] = daemon->session.roster.skipped.count;
    values[GAUGE_BUDGETED_BYTES] = daemon->session.upkeep.budgeted_bytes;
    archiver_submit(&daemon->archiver, &bundle);
    daemon->next_notice = 0;
}

static bool has_clock_stepped(const struct daemon *daemon)
{
    const int64_t step = (int64_t)(clock_wall_offset() - daemon->wall_offset);
    if (imaxabs(step) < (int64_t)MIN_CLOCK_STEP)
        return false;
    warning("the clock has stepped by %+.0f s: a new window starts", (double)step / (double)SECONDS(1));
    return true;
}

static bool is_window_wanted(struct daemon *daemon)
{
    return clock_now() + daemon->wall_offset >= daemon->window_start + MIN_WINDOW_ON_DEMAND &&
           archiver_is_asked(&daemon->archiver);
}

static void tell_others(struct daemon *daemon)
{
    const uint64_t now = clock_now();
    ARRAY_FOREACH(subject, &daemon->session.roster.subjects)
        if ((*subject)->state == SUBJECT_SAMPLED && now > (*subject)->opened_at + REPORT_AGE)
            report_subject(*subject);
    const size_t processes = roster_count_sampled(&daemon->session.roster);
    daemon->counters.values[GAUGE_PROCESSES] = processes;
    if (now < daemon->next_notice && processes == daemon->noticed_processes)
        return;
    daemon->noticed_processes = processes;
    daemon->next_notice = daemon->watchdog_interval ? now + daemon->watchdog_interval : UINT64_MAX;
    const struct sample_counts counts = daemon->session.intake.aggregator.counts[EVENT_CPU];
    health_notify("READY=1\nWATCHDOG=1\nSTATUS=Profiling %zu .NET process%s at %u Hz: %" PRIu64 " samples, %" PRIu64
                  " lost",
                  processes, processes == 1 ? "" : "es", daemon->config.hz, counts.taken, counts.lost);
}

/* These decide which BPF programs are loaded and with which period, which takes privileges that have been dropped. */
static void keep_what_needs_restart(struct config *old, struct config *config)
{
    if (config->follows_awaits != old->follows_awaits)
        warning("a change of follow-awaits takes effect when the daemon is restarted");
    config->follows_awaits = old->follows_awaits;
    if (!event_rules_equal(&config->events, &old->events))
        warning("a change of events takes effect when the daemon is restarted");
    const struct source_needs needs = sources_needs(event_rules_kinds(&old->events, NULL));
    if (config->hz != old->hz && (needs.waiting_threads || needs.looks)) {
        warning("with the events wall or lock, a change of hz takes effect when the daemon is restarted");
        config->hz = old->hz;
    }
}

/* Everything that can be refused is tried before anything is changed. */
static bool take_config(struct daemon *daemon, struct config *config)
{
    AUTO(store_close) struct store store = {.fd = -1};
    if (strcmp(config->store, daemon->config.store) != 0 && lock_store(&store, config->store) < 0)
        return false;
    AUTO_TEXT struct text why = {0};
    keep_what_needs_restart(&daemon->config, config);
    if (config->hz != daemon->config.hz && sampler_set_rate(daemon->session.sampler, config->hz, &why) < 0)
        return FAIL(false, "%s", text_string(&why));

    close_window(daemon);
    if (store.fd >= 0) {
        store_close(&daemon->store);
        daemon->store = (struct store){take_fd(&store.fd), store.group};
    }
    event_rules_done(&config->events);
    config->events = daemon->config.events;
    daemon->config.events = (struct event_rules){0};
    config_done(&daemon->config);
    daemon->config = *config;
    *config = (struct config){0};
    const struct session_options options = session_options_of(&daemon->config);
    session_reconfigure(&daemon->session, &options);
    open_window(daemon);
    return true;
}

/* The threads use the configuration. They may take seconds to end, as on a server that hangs, so sampling goes on and
 * this is called again. */
static int reload(struct daemon *daemon)
{
    if (!archiver_try_stop(&daemon->archiver))
        return 0;
    AUTO(config_done) struct config config;
    daemon->session.wants_reload = false;
    if (config_load(daemon->sources, &config) != STATUS_OK || !take_config(daemon, &config))
        message_at(LOG_ERR, "the new configuration is refused, and the old one stays");
    else
        message("the configuration has been read again");
    return start_archiver(daemon);
}

static int serve(struct daemon *daemon)
{
    struct session *session = &daemon->session;
    int result = 0;
    open_window(daemon);
    while (result == 0 && (!session->is_interrupted || session->wants_reload)) {
        tell_others(daemon);
        /* A reader is noticed before a step, so that the window has all samples from before it asked. */
        const uint64_t deadline = is_window_wanted(daemon) ? 0 : daemon->window_end - daemon->wall_offset;
        (void)session_step(session, deadline);
        if (has_clock_stepped(daemon) || clock_now() >= deadline) {
            close_window(daemon);
            open_window(daemon);
            session_check_cpus(session);
        }
        if (session->wants_reload)
            result = reload(daemon);
    }
    health_notify("STOPPING=1");
    session_stop(session);
    close_window(daemon);
    return result;
}

int daemon_run(const struct config_sources *sources, struct config *config)
{
    AUTO(daemon_done)
    struct daemon daemon = {.sources = sources, .config = *config, .store.fd = -1, .archiver = ARCHIVER_STOPPED};
    *config = (struct config){0};
    (void)mallopt(M_ARENA_MAX, 1); /* a heap for each thread would only keep more memory */

    /* The threads come last, so that they have the blocked signals and the fewer capabilities too. */
    const struct session_options options = session_options_of(&daemon.config);
    AUTO_TEXT struct text why = {0};
    int result = session_init(&daemon.session, &options, &why);
    if (result == 0 && lock_store(&daemon.store, daemon.config.store) < 0)
        return -EIO;
    if (result == 0)
        result = session_start(&daemon.session, &why);
    if (result < 0)
        return FAIL(result, "%s", text_string(&why));
    leftovers_clean(&daemon.session.roster);
    result = start_archiver(&daemon);
    if (result < 0) {
        session_stop(&daemon.session);
        return result;
    }
    daemon.watchdog_interval = health_watchdog_interval();
    message("profiling at %u Hz into %s", daemon.config.hz, daemon.config.store);
    return serve(&daemon);
}
