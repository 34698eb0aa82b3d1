/* When managed code faults, as on a null reference, Native AOT's signal handler resumes the thread in a helper that
 * throws. Nothing has called that helper, though its table says so. It finds the faulting frame in registers, and saves
 * it on the stack. This is about x86-64. */
#pragma once

#include "symbolizer/native/native_image.h"

/* Corrects the rule at an address of the runtime's native code, if that is in the helper. */
void fault_helper_correct_rule(struct native_image *image, uint64_t address, struct unwind_rule *rule);
