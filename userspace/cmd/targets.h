/* The options that say which processes a command is for. Each function says what is wrong if it fails. */
#pragma once

#include "userspace/cmd/arguments.h"
#include "userspace/process/process_labels.h"

/* Below those of a presentation. */
enum targets_option {
    OPTION_PID = 'p',
    OPTION_SERVICE = 128,
    OPTION_CONTAINER,
    OPTION_POD,
};

// clang-format off
#define TARGETS_OPTIONS                                                                                                \
    {"pid", required_argument, NULL, OPTION_PID},                                                                      \
    {"service", required_argument, NULL, OPTION_SERVICE},                                                              \
    {"container", required_argument, NULL, OPTION_CONTAINER},                                                          \
    {"pod", required_argument, NULL, OPTION_POD}
// clang-format on

#define TARGETS_HELP                                                                                                   \
    "  -p, --pid PID[,PID]   the process, with all its threads\n"                                                      \
    "  --service NAME        the .NET processes of that service; * and ? match as in the shell\n"                      \
    "  --container ID        those in that container: its name in Kubernetes, or 6 digits of its id\n"                 \
    "  --pod UID             those in that pod, by its name or its UID\n"
#define TARGETS_HINT "give --pid PID, or --service NAME, or --container ID, or --pod UID"

/* A zeroed one is empty. */
struct targets {
    pid_list pids;
    struct label_rules rules; /* a process that matches any of them is chosen */
};

void targets_done(struct targets *targets);

static inline bool targets_have_option(int option)
{
    return option == OPTION_PID || (option >= OPTION_SERVICE && option <= OPTION_POD);
}

/* How many ways of choosing were used: by pid, and by labels. */
static inline int targets_count_ways(const struct targets *targets)
{
    return (targets->pids.count > 0) + (targets->rules.rules.count > 0);
}

int targets_take_option(struct targets *targets, int option, const char *value);
/* Whether a sample or a process with those labels is among the pids, if any, and matches the rules, if any. */
bool targets_match(const struct targets *targets, const struct label *labels, size_t count);
/* If no running process matches the rules, `why` gets that and the nearest name. */
void targets_explain_absence(const struct targets *targets, struct text *why);
/* For a command that takes exactly one process. */
int targets_find_one(const struct targets *targets, pid_t *ret_pid);
