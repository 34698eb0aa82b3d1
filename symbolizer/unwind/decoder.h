/* Decodes machine code with Capstone, and keeps of each instruction only what it does to the stack and where it leads.
 */
#pragma once

#include "base/cursor.h"
#include "base/macros.h"
#include "symbolizer/unwind/effect.h"

struct decoder;

/* -ELIBACC if Capstone is not installed. */
int decoder_new(struct decoder **ret_decoder);
void decoder_free(struct decoder *decoder);
DEFINE_AUTO(struct decoder *, decoder_free)
/* Passes the instruction at `address`. What is no instruction gives a trap. False at the end of the code. */
bool decoder_next(struct decoder *decoder, struct cursor *code, uint64_t address, struct effect *ret_effect);
