/* Decides whether to ask a runtime for its perf map. The request can crash or hang some runtimes, and docs/attach.md
 * has the evidence behind each rule. */
#pragma once

#include "symbolizer/clr/runtime.h"

enum perf_map_mode {
    PERF_MAP_AUTO,
    PERF_MAP_FORCE,
    PERF_MAP_NEVER,
};

/* What can be seen from outside the process. */
struct attach_facts {
    enum perf_map_mode mode;
    bool has_runtime;
    struct clr_version version;
    bool has_started;
    bool is_stopped;
    bool has_own_map;
    bool may_have_collectible_assembly;
};

enum attach_action {
    ATTACH_WAIT,         /* send nothing for now */
    ATTACH_SEND_NOTHING, /* not even to switch off what another dnprof left on */
    ATTACH_HOLD_BACK,    /* do not switch it on */
    ATTACH_ENABLE,
};

struct attach_decision {
    enum attach_action action;
    const char *reason; /* with ATTACH_ENABLE: the hazard that is overridden, or NULL */
};

struct attach_decision attach_policy_decide(const struct attach_facts *facts);
