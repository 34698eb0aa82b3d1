/* The tables of Native AOT's assembly helpers for exceptions are wrong in two ways on arm64. Those that call a handler
 * load its method's x29, while the table still counts from their own. And nothing has called the one that throws after
 * a fault: it gets the faulting instruction in x1. */
#pragma once

#include "symbolizer/native/native_image.h"

/* Corrects the rule at an address of the runtime's native code, if that is in such a helper. */
void exception_helpers_correct_rule(struct native_image *image, uint64_t address, struct unwind_rule *rule);
