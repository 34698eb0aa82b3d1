/* The tables of Native AOT's assembly helpers for exceptions are wrong in places, which differ by processor. */
#pragma once

#include "symbolizer/native/native_image.h"

/* Corrects the rule at an address of the runtime's native code, if that is in such a helper. */
void exception_helpers_correct_rule(struct native_image *image, uint64_t address, struct unwind_rule *rule);
