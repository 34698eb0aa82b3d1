/* What a profile keeps of a process besides its samples: which assemblies are packages, and whether its cgroup has held
 * it up. Zeroed, it knows nothing. */
#pragma once

#include "symbolizer/process_model.h"
#include "userspace/process/usage.h"

struct circumstances {
    bool has_begun, has_packages;
    struct text packages;
    struct text cgroups;
    struct throttling at_start;
};

/* Reads what it can by now, once. */
void circumstances_advance(struct circumstances *circumstances, const struct live_process *process,
                           const struct process_model *model);
bool circumstances_have_package(const struct circumstances *circumstances, const char *assembly);
/* Appends a comment for the profile on each line. */
void circumstances_add_comments(const struct circumstances *circumstances, struct text *lines);
void circumstances_done(struct circumstances *circumstances);
