/* Decides whether to ask a runtime for its perf map. The request can crash, hang or stall some runtimes, and
 * docs/attach.md has the evidence behind each rule. */
#pragma once

#include "base/macros.h"
#include "symbolizer/clr/runtime.h"

/* The perf map and the jitdump together. */
#define ATTACH_MAX_FILE_BYTES (64 * MIB)
/* Before .NET 10 every thread may stand still while the methods are listed, for up to 10 µs a method. */
#define ATTACH_MAX_METHODS_BEFORE_10 5000

enum perf_map_mode {
    PERF_MAP_AUTO,
    PERF_MAP_FORCE,
    PERF_MAP_NEVER,
};

/* What the last two looks at a runtime's dispatch stubs have shown. */
enum stub_activity {
    STUBS_NOT_COMPARED,
    STUBS_BEING_MADE,
    STUBS_AT_REST,
};

/* What can be seen from outside the process at little cost. */
struct attach_state {
    enum perf_map_mode mode;
    int error; /* of a look that has failed */
    bool has_runtime;
    struct clr_version version;
    bool has_started;
    bool is_stopped;
};

/* What makes the request dangerous. */
struct attach_risks {
    int error; /* of a look that has failed; the rest is then incomplete */
    bool is_known_version;
    bool has_collectible_assembly;
    uint64_t method_count;
    enum stub_activity stubs;
    uint64_t file_size_limit; /* UINT64_MAX if there is none */
    uint64_t room;            /* the free bytes where the files go */
};

enum attach_action {
    ATTACH_WAIT,      /* decide again later */
    ATTACH_HOLD_BACK, /* for good */
    ATTACH_PROCEED,
};

struct attach_decision {
    enum attach_action action;
    const char *reason; /* with ATTACH_PROCEED: the hazard that is overridden, or NULL */
};

/* Whether anything may be sent to the process, even to switch off what another dnprof left on. */
struct attach_decision attach_policy_may_speak(const struct attach_state *state);
/* Whether the map may be switched on in a process that may be spoken to. */
struct attach_decision attach_policy_may_enable(const struct attach_state *state, const struct attach_risks *risks);
/* Whether that version is asked only while it makes no stubs and has few methods. */
bool attach_policy_needs_rest(struct clr_version version);
/* The bytes that the files may take, where `room` would be free without them. */
uint64_t attach_policy_allowance(uint64_t room);
