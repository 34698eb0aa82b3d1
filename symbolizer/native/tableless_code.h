/* The stretches of a file's code that its unwind tables leave out, with the rules that their instructions give. Each is
 * analysed when a sample first needs it. A zeroed one has none yet. */
#pragma once

#include "symbolizer/native/eh_frame.h"
#include "symbolizer/unwind/code_rules.h"

struct tableless_code {
    ARRAY(struct code_rules) stretches;
    uint64_t analysed_bytes;
};

bool tableless_code_rule(struct tableless_code *code, const struct elf_file *file, const struct eh_frame *tables,
                         uint64_t address, struct unwind_rule *ret_rule);
void tableless_code_done(struct tableless_code *code);
