#include "userspace/attach/attach_survey.h"

#include "symbolizer/clr/code_census.h"
#include "userspace/process/diagnostics.h"
#include "userspace/process/process_limits.h"

struct attach_state attach_survey_state(const struct live_process *process, const struct process_model *model,
                                        enum perf_map_mode mode)
{
    struct attach_state state = {.mode = mode, .has_runtime = model->runtime_module != NULL};
    if (state.has_runtime && mode != PERF_MAP_NEVER) {
        const int has_started = diagnostics_has_started(process);
        state.version = model->runtime.file.version;
        state.is_stopped = live_process_is_stopped(process);
        state.has_started = has_started > 0;
        state.error = MIN(has_started, 0);
    }
    return state;
}

static int survey_code(const struct live_process *process, const struct process_model *model, struct stub_watch *watch,
                       struct attach_risks *risks)
{
    /* Not through the model's own target, which would put all the code into a capture. */
    const struct target target = live_process_target(process);
    struct clr_runtime runtime = model->runtime;
    runtime.target = &target;
    struct code_census census;
    const int result = code_census_take(
        &runtime, attach_policy_needs_rest(runtime.file.version) ? ATTACH_MAX_METHODS_BEFORE_10 : 0, &census);
    if (result < 0)
        return result;
    risks->has_collectible_assembly = census.has_collectible_assembly;
    risks->method_count = census.method_count;
    if (watch->has_looked)
        risks->stubs = census.stub_hash == watch->hash ? STUBS_AT_REST : STUBS_BEING_MADE;
    *watch = (struct stub_watch){true, census.stub_hash};
    return 0;
}

struct attach_risks attach_survey_risks(const struct live_process *process, const struct process_model *model,
                                        const struct map_folder *folder, struct stub_watch *watch)
{
    struct process_limits limits = {.file_size = PROCESS_LIMIT_NONE};
    const int error = process_limits_read(process, &limits);
    struct attach_risks risks = {
        .is_known_version = model->runtime.is_known_version,
        .file_size_limit = limits.file_size,
        .room = map_folder_room(folder),
        .error = error,
    };
    if (risks.error == 0 && risks.is_known_version)
        risks.error = survey_code(process, model, watch, &risks);
    return risks;
}
