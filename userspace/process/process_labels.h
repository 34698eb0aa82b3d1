/* The labels that a process has, whatever is sampled, and the rules that choose processes by them. */
#pragma once

#include "symbolizer/clr/runtime.h"
#include "userspace/process/live_process.h"
#include "userspace/profile/label.h"

#define LABEL_MAX_BYTES 255U

enum process_label {
    PROCESS_LABEL_SERVICE,
    PROCESS_LABEL_PID,
    PROCESS_LABEL_HOST,
    PROCESS_LABEL_UNIT,
    PROCESS_LABEL_CONTAINER,
    PROCESS_LABEL_POD,
    PROCESS_LABEL_RUNTIME,
    PROCESS_LABEL_VERSION,
    PROCESS_LABEL_NAMESPACE,
    PROCESS_LABEL_POD_NAME,
    PROCESS_LABEL_CONTAINER_NAME,
    PROCESS_LABEL_COUNT,
};

/* A zeroed set is empty. */
struct process_labels {
    struct text values[PROCESS_LABEL_COUNT];
    bool has_chosen_service; /* by OpenTelemetry's variables; if not, it is the program's name */
};

struct label_rule {
    enum process_label label;
    char *pattern; /* as in the shell */
    bool is_exclusion;
};

/* A process is chosen if no exclusion matches it, and there is no inclusion or one matches it. */
struct label_rules {
    ARRAY(struct label_rule) rules;
};

void process_labels_read(struct process_labels *labels, const struct live_process *process);
/* Sets the names in Kubernetes that are still missing, by the labels that hold the ids. */
void process_labels_find_names(struct process_labels *labels);
/* Finds the unit, the container and the pod in the text of /proc/PID/cgroup. */
void process_labels_parse_cgroups(struct process_labels *labels, const char *text);
/* Takes the service and its version from the text of OTEL_RESOURCE_ATTRIBUTES. */
void process_labels_parse_attributes(struct process_labels *labels, const char *text);
void process_labels_set(struct process_labels *labels, enum process_label label, const char *value);
void process_labels_set_runtime(struct process_labels *labels, struct clr_version version);
/* Fills the list in the order of the enum; a label that is not known has a NULL or empty value. The values belong to
 * `labels`. */
void process_labels_list(const struct process_labels *labels, struct label ret_list[PROCESS_LABEL_COUNT]);
void process_labels_done(struct process_labels *labels);

const char *process_label_name(enum process_label label);
/* PROCESS_LABEL_COUNT if there is none of that name. */
enum process_label process_label_find(const char *name);

int label_rules_add(struct label_rules *rules, enum process_label label, const char *pattern, bool is_exclusion);
bool label_rules_choose(const struct label_rules *rules, const struct process_labels *labels);
/* Removes the exclusions, or the inclusions. */
void label_rules_clear(struct label_rules *rules, bool exclusions);
void label_rules_done(struct label_rules *rules);
