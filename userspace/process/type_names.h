/* The names of the types in a runtime's events, read from the process itself. An event may give none, or only a part:
 * without the outer type, the assembly, or the method of a closure. */
#pragma once

#include "userspace/process/live_heap.h"

/* Replaces `name`, which an event has given for the type `id`, if the process tells better. The result is for
 * display_name_set_type(). The model remembers it, so this is quick enough for every event. */
void type_names_complete(const struct live_process *process, struct process_model *model, uint64_t id,
                         struct text *name);
/* The same for many types at once, each of which comes only once. `heap` has been opened, with any result. */
void type_names_read(struct live_heap *heap, const struct process_model *model, uint64_t id, struct text *name);
