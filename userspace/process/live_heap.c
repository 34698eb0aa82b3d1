#include "userspace/process/live_heap.h"

#include "base/clock.h"
#include "symbolizer/heap/heap_motion.h"

#define MAX_WAIT_MILLISECONDS 250

const char *live_heap_obstacle(const struct process_model *model)
{
    if (!model->runtime_module)
        return model->aot_module ? "Native AOT does not describe its objects" : "it is not a .NET process";
    if (!model->runtime.is_known_version)
        return "this version of .NET is unknown to dnprof";
    if (!model->runtime.layout.has_readable_heap)
        return "that takes .NET 8 or later";
    if (!clr_runtime_is_trusted(&model->runtime))
        return "the structures of this runtime are not as it describes them";
    return model->runtime.code_root ? NULL : "its runtime has not started";
}

bool live_heap_open(struct live_heap *heap, const struct live_process *process, const struct process_model *model)
{
    *heap = (struct live_heap){
        .target = live_process_target(process),
        .runtime = model->runtime,
        .assemblies = {.runtime = &heap->runtime, .space = &model->space},
        .reader = {&heap->target, &heap->runtime.layout, &heap->assemblies},
    };
    heap->runtime.target = &heap->target;
    return !live_heap_obstacle(model);
}

void live_heap_close(struct live_heap *heap)
{
    loaded_assemblies_done(&heap->assemblies);
}

bool live_heap_is_moving(const struct live_process *process, const struct process_model *model, uint64_t *moving_count)
{
    const struct target target = live_process_target(process);
    if (!*moving_count && !live_heap_obstacle(model))
        *moving_count = heap_motion_find_count(&model->runtime, &target);
    return (uint32_t)target_follow(&target, *moving_count, 0) != 0;
}

void live_heap_wait_for_rest(const struct live_process *process, const struct process_model *model)
{
    uint64_t moving_count = 0;
    for (unsigned waited = 0; waited < MAX_WAIT_MILLISECONDS && live_heap_is_moving(process, model, &moving_count);
         waited++)
        clock_pause(MILLISECONDS(1));
}
