#include "userspace/cmd/summary.h"

#include <inttypes.h>

#include "base/clock.h"
#include "userspace/profile/gc_causes.h"
#include "userspace/session/report.h"
#include "userspace/support/message.h"

#define MAX_REPORTED_SUBJECTS 20
#define MAX_REPORTED_IMAGES 5
#define MAX_REPORTED_PDBS 10U
#define MAX_NAMED_PACKAGES 3U

static void report_fate(const struct subject *subject, unsigned kinds)
{
    const pid_t pid = subject->process.pid;
    if (subject->state != SUBJECT_RELEASED)
        message("pid %d %s during the profile", pid,
                subject->state == SUBJECT_EXITED ? "exited" : "ran another program");
    else if (subject->sample_count == 0 && live_process_is_stopped(&subject->process))
        message("pid %d gave no samples: it is stopped", pid);
    else if (subject->sample_count == 0 && !sources_needs(kinds).every_process)
        message("pid %d gave no samples: it used no CPU time, or too little for this rate; --event wall shows waits",
                pid);
}

static bool is_of_package(const struct session *session, const char *assembly)
{
    ARRAY_FOREACH(subject, &session->roster.subjects)
        if (circumstances_have_package(&(*subject)->circumstances, assembly))
            return true;
    return false;
}

/* Few packages come with a PDB, and the user can do little about it. */
static void report_missing_lines(const struct session *session)
{
    AUTO_TEXT struct text names = {0};
    size_t of_packages = 0;
    size_t others = 0;
    ARRAY_FOREACH(note, &session->options.pdbs->notes) {
        if (!note->assembly || !is_of_package(session, note->assembly)) {
            if (others++ < MAX_REPORTED_PDBS)
                message("no lines: %s", note->text);
        } else if (of_packages++ < MAX_NAMED_PACKAGES) {
            text_printf(&names, "%s%s", names.length > 0 ? ", " : "", note->assembly);
        }
    }
    if (of_packages > MAX_NAMED_PACKAGES)
        text_printf(&names, " and %zu more", of_packages - MAX_NAMED_PACKAGES);
    if (of_packages > 0)
        message("no lines in packages that have no PDB here: %s", text_string(&names));
}

void summary_report_subjects(const struct session *session)
{
    size_t count = 0;
    ARRAY_FOREACH(subject, &session->roster.subjects) {
        /* Between its fork and its exec, any child of a .NET process looks like one. */
        const bool is_mere_fork = (*subject)->state == SUBJECT_REPLACED && (*subject)->sample_count == 0;
        if (session->options.launch && (!process_model_runtime((*subject)->model) || is_mere_fork))
            continue;
        if (count++ >= MAX_REPORTED_SUBJECTS)
            continue;
        report_subject(*subject);
        if (!session->options.launch)
            report_fate(*subject, session->options.kinds);
    }
    /* Most children of a command are not reported anyway. */
    const size_t others =
        count - MIN(count, MAX_REPORTED_SUBJECTS) + (session->options.launch ? 0 : session->roster.forgotten_count);
    if (others > 0)
        message(count > 0 ? "and %zu more processes" : "%zu processes, which have all ended", others);
    if (session->options.pdbs)
        report_missing_lines(session);
    AUTO_TEXT struct text lines = {0};
    sources_describe(&session->sources, &lines);
    report_lines("", &lines);
}

static void print_counts(const struct session *session, const struct profile *profile, bool names_kind)
{
    AUTO_TEXT struct text line = {0};
    uint64_t amount = 0;
    ARRAY_FOREACH(sample, &profile->samples)
        amount += sample->amount;
    if (names_kind)
        text_printf(&line, "%s: ", event_kinds[profile->event].name);
    const uint64_t count = profile_count_samples(profile);
    const double seconds = clock_in_seconds(session->stopped_at - session->started_at);
    text_printf(&line, "%" PRIu64 " %s in %.1f s", count, event_kind_counted(profile->event), seconds);
    if (profile_is_in_bytes(profile))
        text_printf(&line, " for %.1f MB", (double)amount / MIB);
    else if (profile->period)
        text_printf(&line, " at %u Hz", session->options.hz);
    else if (event_kinds[profile->event].unit == UNIT_COUNT)
        text_printf(&line, ", %.1f a second", (double)count / seconds);
    text_printf(&line, "%s: ", session->is_interrupted ? " (interrupted)" : "");
    quality_describe(&profile->quality, &line);
    message("%s", text_string(&line));
}

static void print_requests(const struct profile *profile, bool names_kind)
{
    const uint64_t count = profile_count_samples(profile);
    if (EVENT_BIT(profile->event) & EVENT_KINDS_OF_RUNTIME || count == 0)
        return;
    AUTO_TEXT struct text line = {0};
    if (names_kind)
        text_printf(&line, "%s: ", event_kinds[profile->event].name);
    const size_t kind_length = line.length;
    if (profile->event == EVENT_AWAIT)
        message("%s%.1f%% of the pending chains have an endpoint", text_string(&line),
                100 * (double)profile_count_labelled(profile, LABEL_ENDPOINT) / (double)count);
    else
        message("%s%.1f%% of the samples have awaiting callers, and %.1f%% an endpoint; %" PRIu64 " misfit%s",
                text_string(&line), 100 * (double)profile->quality.chained / (double)count,
                100 * (double)profile_count_labelled(profile, LABEL_ENDPOINT) / (double)count, profile->quality.misfits,
                profile->quality.misfits == 1 ? "" : "s");
    quality_describe_labels(&profile->quality, &line);
    if (line.length > kind_length)
        message("%s", text_string(&line));
}

/* A placeholder of JIT code has no module. */
static void report_unnamed_images(const struct bundle *bundle)
{
    AUTO(string_table_done) struct string_table seen = {0};
    AUTO_TEXT struct text list = {0};
    EVENT_FOREACH(kind, bundle->kinds) {
        const struct profile *profile = &bundle->profiles[kind];
        ARRAY_FOREACH(function, &profile->functions) {
            const size_t count = seen.strings.count;
            uint32_t id;
            if (function->kind == FRAME_MANAGED && function->is_placeholder && count < MAX_REPORTED_IMAGES &&
                profile_string(profile, function->module)[0] &&
                string_table_intern(&seen, profile_string(profile, function->name), &id) == 0 &&
                seen.strings.count > count)
                text_printf(&list, "%s%s", list.length > 0 ? ", " : "", string_table_get(&seen, id));
        }
    }
    if (list.length > 0)
        message("precompiled code that could not be named is shown as %s: `dnprof doctor --pid` may tell why",
                list.bytes);
}

static void print_causes_of_collections(const struct profile *profile)
{
    ARRAY_FOREACH(comment, &profile->comments)
        if (string_after(profile_string(profile, *comment), GC_CAUSES_COMMENT))
            message("%s", profile_string(profile, *comment));
}

void summary_print(const struct session *session, const struct bundle *bundle)
{
    summary_report_subjects(session);
    report_unnamed_images(bundle);
    bool is_rate_too_high = false;
    bool lacks_times = false;
    EVENT_FOREACH(kind, bundle->kinds) {
        const struct profile *profile = &bundle->profiles[kind];
        print_causes_of_collections(profile);
        is_rate_too_high |= profile->period && profile->quality.lost > 0;
        lacks_times |= session->options.keeps_times && profile->samples.count > 0 && profile->moments.count == 0;
    }
    if (is_rate_too_high)
        message("samples were lost, as they came faster than they could be read: lower --hz");
    if (lacks_times)
        message("the samples' times were not kept, as there are over %d", AGGREGATOR_MAX_MOMENTS);
    EVENT_FOREACH(kind, session->options.follows_awaits ? bundle->kinds : 0)
        print_requests(&bundle->profiles[kind], bundle_has_several(bundle));
    EVENT_FOREACH(kind, bundle->kinds)
        print_counts(session, &bundle->profiles[kind], bundle_has_several(bundle));
}
