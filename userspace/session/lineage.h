/* What the kernel's events tell of the processes of a launched command: each one's name and executable mappings. A
 * child of a shell may have run another program, or have exited, before its first sample is read; this is then all
 * that is known of it. */
#pragma once

#include "base/string_table.h"
#include "userspace/kernel/task_events.h"

struct lineage_entry {
    pid_t pid;
    bool is_incomplete; /* it has too many mappings, or events were lost */
    char name[TASK_NAME_BYTES];
    ARRAY(struct mapping) mappings; /* in the order in which they were made */
};

/* A zeroed one is empty. */
struct lineage {
    ARRAY(struct lineage_entry) entries; /* of the processes that are alive */
    struct string_table paths;
};

/* The command's first process, before its exec. */
int lineage_add_root(struct lineage *lineage, pid_t pid);
/* Takes the events of all processes, in order. Gives whether it was one of the command's. */
bool lineage_apply(struct lineage *lineage, const struct task_event *event);
/* NULL unless all its mappings are known. Valid until the next event. */
const struct lineage_entry *lineage_find(const struct lineage *lineage, pid_t pid);
void lineage_done(struct lineage *lineage);
