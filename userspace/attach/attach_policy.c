#include "userspace/attach/attach_policy.h"

enum {
    FIRST_MAJOR_WITH_COMMAND = 8,
    FIRST_SAFE_PATCH_OF_10 = 12,
    /* The files are looked at at least four times a second, and can grow by megabytes in one. */
    ROOM_PER_FILE_BYTE = 8,
    MIN_ALLOWANCE = 2 * MIB,
    BYTES_PER_LISTED_METHOD = 256,
};

struct attach_decision attach_policy_may_speak(const struct attach_state *state)
{
    if (state->mode == PERF_MAP_NEVER)
        return (struct attach_decision){ATTACH_HOLD_BACK, "--perf-map never"};
    if (!state->has_runtime)
        return (struct attach_decision){ATTACH_WAIT, "no .NET runtime is loaded"};
    if (state->version.major > 0 && state->version.major < FIRST_MAJOR_WITH_COMMAND)
        return (struct attach_decision){ATTACH_HOLD_BACK, "it cannot be switched on before .NET 8"};
    if (state->error)
        return (struct attach_decision){ATTACH_WAIT, "dnprof could not look at the process"};
    if (state->is_stopped)
        return (struct attach_decision){ATTACH_WAIT, "the process is stopped"};
    if (!state->has_started)
        return (struct attach_decision){ATTACH_WAIT, "the runtime has not finished starting"};
    return (struct attach_decision){ATTACH_PROCEED, NULL};
}

bool attach_policy_needs_rest(struct clr_version version)
{
    return version.major < 10;
}

uint64_t attach_policy_allowance(uint64_t room)
{
    return MIN(room / ROOM_PER_FILE_BYTE, ATTACH_MAX_FILE_BYTES);
}

/* Harm that is all but certain, which not even --perf-map force risks. */
static const char *find_barrier(const struct attach_risks *risks)
{
    const uint64_t listing = MIN(risks->method_count * BYTES_PER_LISTED_METHOD, ATTACH_MAX_FILE_BYTES);
    if (risks->file_size_limit < 2 * ATTACH_MAX_FILE_BYTES)
        return "the process has a small limit on the size of files, and would be killed if the map reached it";
    if (attach_policy_allowance(risks->room) < MAX(listing, MIN_ALLOWANCE))
        return "its folder is too small or too full";
    return NULL;
}

static struct attach_decision find_hazard(struct clr_version version, const struct attach_risks *risks)
{
    if (!risks->is_known_version || version.minor != 0)
        return (struct attach_decision){ATTACH_HOLD_BACK, "it is not known to be safe on this version of .NET"};
    if (version.major == 10 && version.patch < FIRST_SAFE_PATCH_OF_10)
        return (struct attach_decision){ATTACH_HOLD_BACK, "a perf map can hang .NET 10.0.0 to 10.0.11"};
    if (risks->error)
        return (struct attach_decision){ATTACH_WAIT, "dnprof could not look for hazards"};
    if (risks->has_collectible_assembly)
        return (struct attach_decision){ATTACH_HOLD_BACK,
                                        "switching a perf map on can crash a process with collectible assemblies"};
    if (risks->file_size_limit != UINT64_MAX) /* after kill -9, nothing would switch the map off in time */
        return (struct attach_decision){ATTACH_HOLD_BACK, "the process has a limit on the size of files, and would be "
                                                          "killed if the map reached it"};
    if (!attach_policy_needs_rest(version))
        return (struct attach_decision){ATTACH_PROCEED, NULL};
    if (risks->method_count > ATTACH_MAX_METHODS_BEFORE_10)
        return (struct attach_decision){ATTACH_HOLD_BACK, "before .NET 10, listing over 5,000 methods can stop every "
                                                          "thread for a long moment"};
    if (risks->stubs == STUBS_BEING_MADE)
        return (struct attach_decision){ATTACH_WAIT, "switching a perf map on can hang .NET 8 and 9 while they make "
                                                     "dispatch stubs, as this process does"};
    if (risks->stubs == STUBS_NOT_COMPARED)
        return (struct attach_decision){ATTACH_WAIT, "the process has not been watched long enough to rule out a hang"};
    return (struct attach_decision){ATTACH_PROCEED, NULL};
}

struct attach_decision attach_policy_may_enable(const struct attach_state *state, const struct attach_risks *risks)
{
    const char *barrier = find_barrier(risks);
    if (barrier)
        return (struct attach_decision){ATTACH_HOLD_BACK, barrier};
    struct attach_decision decision = find_hazard(state->version, risks);
    if (state->mode == PERF_MAP_FORCE)
        decision.action = ATTACH_PROCEED;
    return decision;
}
