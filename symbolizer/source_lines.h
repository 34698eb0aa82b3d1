/* Frames that name a source line: from a pc to an IL offset, and on through the assembly's PDB. Each function gives
 * NULL if lines are not wanted, or one of those is missing. */
#pragma once

#include "symbolizer/process_model.h"

struct frame *source_lines_of_jit_method(struct process_model *model, struct jit_method *method, uint64_t address);
/* For the method of any MethodDesc, whose frame is `frame`. */
struct frame *source_lines_of_il(struct process_model *model, uint64_t method_desc, bool is_collectible,
                                 uint32_t il_offset, const struct frame *frame);
/* `frame` is that of the precompiled method at `address`, in an image loaded at `base`. */
struct frame *source_lines_of_precompiled(struct process_model *model, const struct loaded_assembly *image,
                                          uint64_t address, struct frame *frame);
/* Here the address is in the file's own address space. */
struct frame *source_lines_of_aot(struct process_model *model, const struct module *module,
                                  const struct aot_function *function, uint64_t address);
