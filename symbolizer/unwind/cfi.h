/* Turns libdw's reading of .eh_frame into a rule. */
#pragma once

#include <elfutils/libdw.h>

#include "symbolizer/unwind/rule.h"

/* `address` is in the file's own address space. -ENOENT if no entry covers it, -ENOTSUP for an expression that a rule
 * cannot hold. */
int cfi_rule(Dwarf_CFI *cfi, uint64_t address, struct unwind_rule *ret_rule);
