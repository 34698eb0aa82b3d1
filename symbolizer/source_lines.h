/* Frames that name a source line: from a pc to an IL offset, and on through the assembly's PDB. Each function gives
 * NULL if lines are not wanted, or one of those is missing. */
#pragma once

#include "symbolizer/process_model.h"

struct frame *source_lines_of_jit_method(struct process_model *model, struct jit_method *method, uint64_t address);
/* `frame` is that of the precompiled method at `address`, in an image loaded at `base`. */
struct frame *source_lines_of_precompiled(struct process_model *model, struct assembly *assembly, uint64_t base,
                                          uint64_t address, struct frame *frame);
