#include "userspace/capture/attach_policy.h"

enum {
    FIRST_MAJOR_WITH_COMMAND = 8,
    FIRST_SAFE_PATCH_OF_10 = 12,
};

static const char *find_hazard(const struct attach_facts *facts)
{
    if (facts->version.major == 0)
        return "the runtime's version is unknown";
    if (facts->version.major == 10 && facts->version.minor == 0 && facts->version.patch < FIRST_SAFE_PATCH_OF_10)
        return "a perf map can hang .NET 10.0.0 to 10.0.11";
    if (facts->may_have_collectible_assembly)
        return "switching a perf map on can crash a process with collectible assemblies";
    return NULL;
}

struct attach_decision attach_policy_decide(const struct attach_facts *facts)
{
    if (facts->mode == PERF_MAP_NEVER)
        return (struct attach_decision){ATTACH_SEND_NOTHING, "--perf-map never"};
    if (!facts->has_runtime)
        return (struct attach_decision){ATTACH_WAIT, "no .NET runtime is loaded"};
    if (facts->version.major > 0 && facts->version.major < FIRST_MAJOR_WITH_COMMAND)
        return (struct attach_decision){ATTACH_SEND_NOTHING, "it cannot be switched on before .NET 8"};
    if (facts->is_stopped)
        return (struct attach_decision){ATTACH_WAIT, "the process is stopped"};
    if (!facts->has_started)
        return (struct attach_decision){ATTACH_WAIT, "the runtime has not finished starting"};
    if (facts->has_own_map)
        return (struct attach_decision){ATTACH_HOLD_BACK, "the process is set to write its own, and does not"};

    const char *hazard = find_hazard(facts);
    return (struct attach_decision){hazard && facts->mode != PERF_MAP_FORCE ? ATTACH_HOLD_BACK : ATTACH_ENABLE, hazard};
}
