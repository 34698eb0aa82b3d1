/* dnprof ps: lists the .NET processes. It sends them nothing. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "userspace/cmd/commands.h"
#include "userspace/cmd/targets.h"
#include "userspace/process/discovery.h"
#include "userspace/process/usage.h"
#include "userspace/session/subject.h"
#include "userspace/support/message.h"

#define LABELS "%7s  %-24s  %-8s  %-12.12s"
#define MEASURING_TIME MILLISECONDS(250)

static const char help[] =
    "Usage: dnprof ps [OPTION...]\n"
    "\n"
    "Lists the .NET processes, what they use, and where the names of their frames would come from.\n"
    "CPU is in percent of one core, over a quarter of a second.\n"
    "\n" TARGETS_HELP "  -h, --help            show this text\n";

struct row {
    pid_t pid;
    uint64_t seen_at, cpu_time;
    struct text labels, names;
};

struct listing {
    struct targets targets;
    struct module_cache modules;
    struct discovery discovery;
    ARRAY(struct row) rows;
};

static void listing_done(struct listing *listing)
{
    ARRAY_FOREACH(row, &listing->rows) {
        text_done(&row->labels);
        text_done(&row->names);
    }
    ARRAY_DONE(&listing->rows);
    discovery_done(&listing->discovery);
    module_cache_done(&listing->modules);
    targets_done(&listing->targets);
}

static void list_process(void *context, pid_t pid)
{
    struct listing *listing = context;
    AUTO(subject_free_pointer) struct subject *subject = NULL;
    struct label labels[AGGREGATOR_MAX_PROCESS_LABELS];
    if (!discovery_chooses(&listing->discovery, pid, NULL) ||
        subject_inspect(pid, &listing->modules, &subject, NULL) < 0 ||
        !targets_match(&listing->targets, labels, subject_list_labels(subject, labels)) ||
        ARRAY_PUSH(&listing->rows, (struct row){pid, clock_now(), .cpu_time = usage_of(pid).cpu_time}) < 0)
        return;
    struct row *row = &listing->rows.items[listing->rows.count - 1];
    AUTO_TEXT struct text names = {0};
    (void)subject_foresee_names(subject, &names);
    text_add_printable(&row->names, text_string(&names)); /* a reason may quote a path of the process's */
    const char *runtime = subject_label(subject, LABEL_RUNTIME);
    const char *container = subject_label(subject, LABEL_CONTAINER);
    text_printf(&row->labels, LABELS, subject_label(subject, LABEL_PID), subject_label(subject, LABEL_SERVICE),
                runtime[0] ? runtime : "-", container[0] ? container : "-");
}

static void print_row(const struct row *row)
{
    const uint64_t waited = clock_now() - row->seen_at;
    if (waited < MEASURING_TIME)
        (void)usleep((useconds_t)((MEASURING_TIME - waited) / 1000));
    const struct usage usage = usage_of(row->pid);
    printf("%s  %4.0f%%  %7.0fM  %7" PRIu64 "  %s\n", text_string(&row->labels),
           100 * (double)(usage.cpu_time - MIN(usage.cpu_time, row->cpu_time)) / (double)(clock_now() - row->seen_at),
           (double)usage.resident_bytes / MIB, usage.thread_count, text_string(&row->names));
}

int command_ps(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, TARGETS_OPTIONS, {0}};
    const struct label_rules every_process = {0};
    AUTO(listing_done) struct listing listing = {.discovery = {.rules = &every_process, .modules = &listing.modules}};
    for (int option; (option = arguments_next(argc, argv, "hp:", options)) != -1;) {
        if (option == 'h')
            return arguments_print_help(help);
        if (!targets_have_option(option) || targets_take_option(&listing.targets, option, optarg) < 0)
            return STATUS_USAGE;
    }

    printf(LABELS "  %5s  %8s  %7s  %s\n", "PID", "SERVICE", "RUNTIME", "CONTAINER", "CPU", "MEMORY", "THREADS",
           "NAMES FROM");
    discovery_list_processes(list_process, &listing);
    ARRAY_FOREACH(row, &listing.rows)
        print_row(row);
    (void)fflush(stdout); /* the table comes before the message */
    if (listing.discovery.lacks_descriptors)
        return FAIL(STATUS_FAILURE, "processes may be missing: " OUT_OF_DESCRIPTORS);
    if (geteuid() != 0)
        message("without sudo, other users' processes may be missing");
    return STATUS_OK;
}
