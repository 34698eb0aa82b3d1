#include "userspace/session/circumstances.h"

#include "userspace/process/packages.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

void circumstances_advance(struct circumstances *circumstances, const struct live_process *process,
                           const struct process_model *model)
{
    if (!circumstances->has_begun) {
        (void)live_process_read_entry(process, "cgroup", &circumstances->cgroups);
        circumstances->at_start = usage_read_throttling(text_string(&circumstances->cgroups), CGROUP_MOUNT);
    }
    circumstances->has_begun = true;
    if (!circumstances->has_packages && model->runtime_module)
        packages_list(process, model->runtime_module, &circumstances->packages);
    circumstances->has_packages = model->runtime_module;
}

bool circumstances_have_package(const struct circumstances *circumstances, const char *assembly)
{
    AUTO_TEXT struct text ending = {0};
    text_printf(&ending, " %s\n", assembly);
    return strstr(text_string(&circumstances->packages), text_string(&ending)) != NULL;
}

void circumstances_add_comments(const struct circumstances *circumstances, struct text *lines)
{
    for (const char *line = text_string(&circumstances->packages); *line; line += strcspn(line, "\n") + 1)
        text_printf(lines, PROFILE_PACKAGE_COMMENT "%.*s\n", (int)strcspn(line, "\n"), line);
    const struct throttling start = circumstances->at_start;
    const struct throttling now = usage_read_throttling(text_string(&circumstances->cgroups), CGROUP_MOUNT);
    if (now.throttled_periods <= start.throttled_periods || now.periods < start.periods)
        return;
    throttling_add_comment((struct throttling){now.periods - start.periods,
                                               now.throttled_periods - start.throttled_periods,
                                               now.nanoseconds - MIN(now.nanoseconds, start.nanoseconds)},
                           lines);
    text_add_char(lines, '\n');
}

void circumstances_done(struct circumstances *circumstances)
{
    text_done(&circumstances->packages);
    text_done(&circumstances->cgroups);
}
