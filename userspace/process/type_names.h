/* The names of types that a runtime's events leave unnamed. */
#pragma once

#include "symbolizer/process_model.h"
#include "userspace/process/live_process.h"

/* Replaces `name`, which an event has given for the type `id`, if the process tells better. */
void type_names_complete(const struct live_process *process, const struct process_model *model, uint64_t id,
                         struct text *name);
