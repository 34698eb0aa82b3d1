/* Works out, for one pc of a process, what kind of code it is in, its frame, and its unwind rule. */
#pragma once

#include "symbolizer/site_query.h"

static inline bool site_is_timed(const struct thread_state *thread, uint64_t pc, bool is_interrupted)
{
    return is_interrupted && pc == thread->registers[REGISTER_PC] && !thread->is_in_kernel;
}

/* False if the pc is not in executable code. */
bool site_find(struct process_model *model, const struct thread_state *thread, uint64_t pc, bool is_interrupted,
               struct site *ret_site);
