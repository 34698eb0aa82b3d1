/* Unwind rules for code that has no tables, such as musl's, worked out from the code itself.
 *
 * Each function is followed from its start along every path. It gets rules only if the paths agree wherever they meet,
 * and each return finds the stack as it was. Code that nothing is known to call is tried in each state that it could be
 * in, and gets rules only where that leads to a proof. */
#pragma once

#include "base/allowance.h"
#include "base/array.h"
#include "base/cursor.h"
#include "symbolizer/unwind/frame_state.h"

/* That much takes a sixth of a second, for which no sample is read. */
#define CODE_RULES_MAX_BYTES ((uint64_t)2 << 20)

struct code_stretch {
    uint64_t address;
    struct cursor code;
    const uint64_t *starts; /* of functions, in any order; some may lie outside */
    size_t start_count;
    uint64_t entry_point; /* where a process begins, or 0 */
};

struct code_run {
    uint32_t offset;
    bool is_known;
    struct frame_state state;
};

struct code_rules {
    uint64_t start, end;
    ARRAY(struct code_run) runs; /* by offset */
};

/* On failure `ret_rules` has the range and no rules. */
int code_rules_derive(const struct code_stretch *stretch, struct allowance *allowance, struct code_rules *ret_rules);
bool code_rules_find(const struct code_rules *rules, uint64_t address, struct unwind_rule *ret_rule);
void code_rules_done(struct code_rules *rules);
