#include "userspace/cmd/summary.h"

#include <inttypes.h>

#include "base/clock.h"
#include "userspace/support/message.h"

#define MAX_REPORTED_SUBJECTS 20

static void report_fate(const struct subject *subject, enum event_kind event)
{
    const pid_t pid = subject->process.pid;
    if (subject->state != SUBJECT_RELEASED)
        message("pid %d %s during the profile", pid,
                subject->state == SUBJECT_EXITED ? "exited" : "ran another program");
    else if (subject->sample_count == 0 && live_process_is_stopped(&subject->process))
        message("pid %d gave no samples: it is stopped", pid);
    else if (subject->sample_count == 0 && event == EVENT_CPU)
        message("pid %d gave no samples: it used no CPU time, or too little for this rate; --event wall shows waits",
                pid);
}

void summary_report_subjects(const struct session *session)
{
    size_t count = 0;
    ARRAY_FOREACH(subject, &session->subjects) {
        /* Between its fork and its exec, any child of a .NET process looks like one. */
        const bool is_mere_fork = (*subject)->state == SUBJECT_REPLACED && (*subject)->sample_count == 0;
        if (session->options.launch && (!(*subject)->model->runtime_module || is_mere_fork))
            continue;
        if (count++ >= MAX_REPORTED_SUBJECTS)
            continue;
        subject_report(*subject);
        if (!session->options.launch)
            report_fate(*subject, session->options.event);
    }
    /* Most children of a command are not reported anyway. */
    const size_t others =
        count - MIN(count, MAX_REPORTED_SUBJECTS) + (session->options.launch ? 0 : session->forgotten_count);
    if (others > 0)
        message(count > 0 ? "and %zu more processes" : "%zu processes, which have all ended", others);
    for (size_t i = 0; session->options.pdbs && i < session->options.pdbs->notes.count; i++)
        message("no lines: %s", session->options.pdbs->notes.items[i].bytes);
    if (session->widest_stride > 1)
        message("so many threads wait that each look at them counts for up to %" PRIu32
                " samples; --hz looks every time",
                session->widest_stride);
    if (session->counter.counts.lost > 0 && session->options.event != EVENT_ALLOC) /* which has no rate to lower */
        message("samples were lost, as they came faster than they could be read: lower --hz");
}

void summary_print(const struct session *session, const struct profile *profile, const char *quality)
{
    AUTO_TEXT struct text rate = {0};
    uint64_t bytes = 0;
    ARRAY_FOREACH(sample, &profile->samples)
        bytes += sample->amount;
    if (profile->event == EVENT_ALLOC)
        text_printf(&rate, "for %.1f MB", (double)bytes / MIB);
    else
        text_printf(&rate, "at %u Hz", session->options.hz);
    summary_report_subjects(session);
    message("%" PRIu64 " samples in %.1f s %s%s: %s", session->counter.counts.taken,
            clock_in_seconds(session->stopped_at - session->started_at), text_string(&rate),
            session->is_interrupted ? " (interrupted)" : "", quality);
}
