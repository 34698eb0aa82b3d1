#include "userspace/sources/deep_stacks.h"

#include <inttypes.h>

#include "base/clock.h"
#include "ipc/gc_events.h"
#include "symbolizer/clr/frame_limit.h"

#define SLOWDOWN_SPAN SECONDS(4)
#define MAX_SLOWDOWN_PERCENT 5U
#define MAX_ROOTS 4096

static pid_t pid_of(const struct source_process *process)
{
    return process->diagnostics->process->pid;
}

void deep_stacks_guard(struct deep_stacks *deep, const struct source_run *run)
{
    if (!deep->has_started)
        slowdown_init(&deep->slowdown, SLOWDOWN_SPAN, MAX_SLOWDOWN_PERCENT, clock_now());
    deep->has_started = true;
    breakpoints_allow(run->breakpoints, slowdown_budget(&deep->slowdown));
    deep->has_given_up |= slowdown_is_near_limit(&deep->slowdown, clock_now(), breakpoints_cost(run->breakpoints)) ||
                          breakpoints_have_run_out(run->breakpoints);
    if (deep->pid && (deep->has_given_up || run->is_ending || !source_find_sampled(run, deep->pid))) {
        /* The kernel may have switched it off some time before dnprof gives up. */
        deep->cover.until = deep->has_given_up ? 0 : clock_now();
        breakpoints_clear(run->breakpoints, 0);
        deep->pid = 0;
    }
}

void deep_stacks_watch(struct deep_stacks *deep, const struct source_process *process, struct deep_process *state)
{
    const struct process_model *model = process->model;
    if (deep->has_given_up || process->run->is_ending || !model->runtime_module ||
        (deep->pid && (deep->has_served || state->cut_count == 0 || deep->pid == pid_of(process))))
        return;
    const struct native_image *runtime = state->has_searched ? NULL : module_native(model->runtime_module);
    state->has_searched = true;
    if (runtime)
        state->address = frame_limit_find(&runtime->file);
    if (!state->address)
        return;
    breakpoints_clear(process->run->breakpoints, 0);
    const int result =
        breakpoints_set(process->run->breakpoints, pid_of(process), model->runtime.load_bias + state->address);
    deep->pid = result == 0 ? pid_of(process) : 0;
    deep->cover = (struct deep_cover){deep->pid, clock_now(), UINT64_MAX};
    deep->has_served = false;
    state->address = result == 0 ? state->address : 0;
}

void deep_stacks_take_event(struct deep_stacks *deep, const struct source_process *process, struct deep_process *state,
                            const struct sample *sample)
{
    const uint64_t root = cursor_field(sample->addresses, sample->addresses.left - sizeof(root), sizeof(root));
    const bool has_breakpoint =
        deep->cover.pid == pid_of(process) && sample->time >= deep->cover.since && sample->time < deep->cover.until;
    if (!sample->is_cut && has_breakpoint && state->roots.count < MAX_ROOTS)
        (void)hash_map_set_number(&state->roots, root, 1);
    state->cut_count += sample->is_cut;
    deep->has_served |= sample->is_cut && has_breakpoint;
    if (!sample->is_cut || (!has_breakpoint && state->pairs.hits.count == 0)) {
        state->pairs.unpaired_count += sample->is_cut;
        source_emit(process, sample);
        return;
    }
    /* A stack that just fills the limit has no hit, and ends where whole ones do. */
    struct sample held = *sample;
    held.is_cut = !has_breakpoint || !hash_map_number(&state->roots, root);
    hit_pairs_hold(&state->pairs, process, &held);
}

static const char *explain(const struct deep_stacks *deep, const struct source_run *run,
                           const struct deep_process *state)
{
    if (!run->has_spare_breakpoint)
        return "to complete them takes a free breakpoint of the CPU, on x86-64";
    if (deep->has_given_up)
        return "to complete so many would have slowed it down";
    if (!state->address)
        return state->has_searched ? "they cannot be completed in this build of the runtime"
                                   : "they are completed for one process at a time";
    return NULL;
}

void deep_stacks_describe(const struct deep_stacks *deep, const struct source_process *process,
                          const struct deep_process *state, struct text *lines)
{
    const char *reason = explain(deep, process->run, state);
    if (state->pairs.unpaired_count > 0 && reason && !process->run->is_rationed)
        text_printf(lines, "%" PRIu64 " stacks of allocations end at the runtime's limit of %d frames: %s\n",
                    state->pairs.unpaired_count, EVENT_MAX_FRAMES, reason);
}

void deep_process_done(struct deep_process *state)
{
    hit_pairs_done(&state->pairs);
    hash_map_done(&state->roots);
}
