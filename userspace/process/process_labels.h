/* What tells one process from another in a profile, and the rules that choose processes by it. */
#pragma once

#include "symbolizer/clr/runtime.h"
#include "userspace/process/live_process.h"
#include "userspace/profile/profile.h"

#define LABEL_MAX_BYTES 255U

/* A zeroed set is empty. */
struct process_labels {
    struct text values[LABEL_COUNT];
    bool has_chosen_service; /* by OTEL_SERVICE_NAME; if not, it is the program's name */
};

struct label_rule {
    enum label label;
    char *pattern; /* as in the shell */
    bool is_exclusion;
};

/* A process is chosen if no exclusion matches it, and there is no inclusion or one matches it. */
struct label_rules {
    ARRAY(struct label_rule) rules;
};

void process_labels_read(struct process_labels *labels, const struct live_process *process);
/* Finds the unit, the container and the pod in the text of /proc/PID/cgroup. */
void process_labels_parse_cgroups(struct process_labels *labels, const char *text);
void process_labels_set_runtime(struct process_labels *labels, struct clr_version version);
void process_labels_done(struct process_labels *labels);

int label_rules_add(struct label_rules *rules, enum label label, const char *pattern, bool is_exclusion);
bool label_rules_choose(const struct label_rules *rules, const struct process_labels *labels);
/* Removes the exclusions, or the inclusions. */
void label_rules_clear(struct label_rules *rules, bool exclusions);
void label_rules_done(struct label_rules *rules);
