/* A process's heap, for the time of some reads. Nothing of them goes into a capture, or changes the process's model. */
#pragma once

#include "symbolizer/heap/types.h"
#include "symbolizer/process_model.h"
#include "userspace/process/live_process.h"

struct live_heap {
    struct target target;
    struct clr_runtime runtime;
    struct loaded_assemblies assemblies;
    struct type_reader reader;
};

/* Why the heap of that process cannot be read, such as "Native AOT does not describe its objects"; or NULL. */
const char *live_heap_obstacle(const struct process_model *model);
/* Gives whether it can be read. `heap` must not move, and must be closed in either case. */
bool live_heap_open(struct live_heap *heap, const struct live_process *process, const struct process_model *model);
void live_heap_close(struct live_heap *heap);

/* Whether the collector may be moving objects now. `moving_count` starts as 0, and keeps where to look for that. */
bool live_heap_is_moving(const struct live_process *process, const struct process_model *model, uint64_t *moving_count);
/* Waits until it is not, for a quarter of a second at most. */
void live_heap_wait_for_rest(const struct live_process *process, const struct process_model *model);
