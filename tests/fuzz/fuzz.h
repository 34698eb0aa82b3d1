/* What the fuzzers share. harness/seeds.py makes their first inputs. */
#pragma once

#include "base/cursor.h"
#include "userspace/formats/writers.h"
#include "userspace/profile/view.h"

#define MAX_SHOWN_NODES 3000 /* folded text grows with the square of a stack's depth */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The next piece of an input that is fed in pieces, so that their edges are tried too. */
static inline struct cursor fuzz_piece(struct cursor *in)
{
    return cursor_split(in, MIN(in->left, 1 + 37 * cursor_field(*in, 0, 1)));
}

static inline bool fuzz_is_any_label(const char *name)
{
    return name != NULL;
}

/* Writes a profile in every format, alone and compared with its own raw names. */
static inline void fuzz_show(const struct profile *profile)
{
    static FILE *out;
    out = out ? out : fopen("/dev/null", "we");
    AUTO(profile_done) struct profile shown = {0};
    AUTO(profile_done) struct profile raw = {0};
    AUTO_TEXT struct text why = {0};
    const struct view_options options = {.roots = {LABEL_PID},
                                         .root_count = 1,
                                         .has_raw_names = true,
                                         .lines = VIEW_LINES_IN_NAMES,
                                         .stacks = VIEW_STACKS_LOGICAL,
                                         .peer = profile};
    if (profile->tree.nodes.count > MAX_SHOWN_NODES || view_apply(profile, &options, &raw, &why) < 0 ||
        view_apply(profile,
                   &(struct view_options){.keeps_label = fuzz_is_any_label,
                                          .keeps_times = true,
                                          .lines = VIEW_LINES_KEPT,
                                          .stacks = VIEW_STACKS_BOTH},
                   &shown, &why) < 0)
        return;
    for (int is_comparison = 0; is_comparison <= 1; is_comparison++) {
        AUTO(exhibit_done) struct exhibit exhibit;
        const struct exhibit_runs before = {&raw, .count = 1};
        const struct exhibit_runs after = {&shown, .count = 1};
        if ((is_comparison ? exhibit_init_comparison(&exhibit, before, after, SCALE_AUTO, &why)
                           : exhibit_init(&exhibit, &shown)) < 0 ||
            (!is_comparison &&
             (findings_find(&exhibit.findings, &shown, "a") < 0 || firefox_write(&exhibit, 1, out) < 0)) ||
            folded_write(&exhibit, 1, out) < 0 || pprof_write(&exhibit, 1, out) < 0 ||
            json_report_write(&exhibit, 1, out) < 0 || text_report_write(&exhibit, 1, out) < 0 ||
            page_write(&exhibit, 1, out) < 0)
            abort();
    }
}

static inline void fuzz_describe(const struct frame *frame)
{
    AUTO(frame_name_done) struct frame_name name = {0};
    if (frame)
        frame_describe(frame, &name);
}
