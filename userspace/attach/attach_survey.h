/* Looks at a process from outside, for what the attach policy needs to know. It sends nothing. */
#pragma once

#include "symbolizer/process_model.h"
#include "userspace/attach/attach_policy.h"
#include "userspace/attach/map_folder.h"

/* What the last look has seen of the dispatch stubs. Zeroed before the first. */
struct stub_watch {
    bool has_looked;
    uint64_t hash;
};

struct attach_state attach_survey_state(const struct live_process *process, const struct process_model *model,
                                        enum perf_map_mode mode);
/* Compares the stubs with those in `watch`, and leaves the new ones there. */
struct attach_risks attach_survey_risks(const struct live_process *process, const struct process_model *model,
                                        const struct map_folder *folder, struct stub_watch *watch);
