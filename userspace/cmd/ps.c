/* dnprof ps: lists the .NET processes. It sends them nothing. */
#include <stdio.h>

#include "userspace/cmd/arguments.h"
#include "userspace/cmd/commands.h"
#include "userspace/process/discovery.h"
#include "userspace/session/subject.h"
#include "userspace/support/message.h"

#define ROW "%7s  %-24s  %-8s  %-12.12s  %s\n"

static const char help[] = "Usage: dnprof ps\n"
                           "\n"
                           "Lists the .NET processes, and where the names of their frames would come from.\n"
                           "\n"
                           "  -h, --help            show this text\n";

struct listing {
    struct module_cache modules;
    struct discovery discovery;
};

static void list_process(void *context, pid_t pid)
{
    struct listing *listing = context;
    AUTO(subject_free_pointer) struct subject *subject = NULL;
    if (!discovery_chooses(&listing->discovery, pid, NULL) ||
        subject_inspect(pid, &listing->modules, &subject, NULL) < 0)
        return;
    AUTO_TEXT struct text names = {0};
    (void)subject_foresee_names(subject, &names);
    const char *runtime = subject_label(subject, LABEL_RUNTIME);
    const char *container = subject_label(subject, LABEL_CONTAINER);
    AUTO_TEXT struct text printable = {0}; /* a reason may quote a path of the process's */
    text_add_printable(&printable, text_string(&names));
    printf(ROW, subject_label(subject, LABEL_PID), subject_label(subject, LABEL_SERVICE), runtime[0] ? runtime : "-",
           container[0] ? container : "-", text_string(&printable));
}

int command_ps(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    const int option = arguments_next(argc, argv, "h", options);
    if (option != -1)
        return option == 'h' ? arguments_print_help(help) : STATUS_USAGE;

    const struct label_rules every_process = {0};
    struct listing listing = {.discovery = {.rules = &every_process, .modules = &listing.modules}};
    printf(ROW, "PID", "SERVICE", "RUNTIME", "CONTAINER", "NAMES FROM");
    discovery_list_processes(list_process, &listing);
    const bool has_missed = listing.discovery.lacks_descriptors;
    discovery_done(&listing.discovery);
    module_cache_done(&listing.modules);
    (void)fflush(stdout); /* the table comes before the message */
    if (has_missed)
        return FAIL(STATUS_FAILURE, "processes may be missing: " OUT_OF_DESCRIPTORS);
    if (geteuid() != 0)
        message("without sudo, other users' processes may be missing");
    return STATUS_OK;
}
