/* dnprof ps: lists the .NET processes. It sends them nothing. */
#include <stdio.h>

#include "userspace/cmd/commands.h"
#include "userspace/process/discovery.h"
#include "userspace/session/subject.h"
#include "userspace/support/arguments.h"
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
    pid_t owner;
    if (!discovery_chooses(&listing->discovery, pid, NULL) ||
        subject_inspect(pid, &listing->modules, &subject, &owner) < 0)
        return;
    const char *labels[LABEL_COUNT] = {0};
    AUTO_TEXT struct text names = {0};
    subject_labels(subject, labels);
    (void)subject_foresee_names(subject, &names);
    printf(ROW, labels[LABEL_PID], labels[LABEL_SERVICE], labels[LABEL_RUNTIME] ? labels[LABEL_RUNTIME] : "-",
           labels[LABEL_CONTAINER] ? labels[LABEL_CONTAINER] : "-", text_string(&names));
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
    discovery_done(&listing.discovery);
    module_cache_done(&listing.modules);
    (void)fflush(stdout); /* the table comes before the message */
    if (geteuid() != 0)
        message("without sudo, other users' processes may be missing");
    return STATUS_OK;
}
