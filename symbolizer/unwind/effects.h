/* The part of the decoder that is particular to a processor. */
#pragma once

#include <capstone/capstone.h>

#include "symbolizer/unwind/effect.h"

struct effects_machine {
    cs_arch architecture;
    cs_mode mode;
    struct effect undecodable;
};

extern const struct effects_machine effects_machine;

/* Completes an effect that is zeroed but for its length. */
void effects_describe(const cs_insn *instruction, struct effect *effect);
