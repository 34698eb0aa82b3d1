/* Turns a sampled stack of a process into frames. The process's mappings and listed names up to the sample's time must
 * have been added to its model. Both functions replace `walk`. */
#pragma once

#include "symbolizer/process_model.h"
#include "symbolizer/unwind/walker.h"

/* Unwinds a copy of a thread's registers and stack. */
void process_walk_copy(struct process_model *model, const struct thread_state *thread, struct walk *walk);
/* For a stack that the runtime has unwound: return addresses, leaf first. */
void process_walk_addresses(struct process_model *model, uint64_t time, struct cursor addresses, struct walk *walk);
/* The frame of a place at which a suspended method will go on, or NULL. That is no return address. */
struct frame *process_walk_resume_point(struct process_model *model, uint64_t time, uint64_t address);
