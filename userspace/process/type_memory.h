/* The memory in which a runtime makes its types. No version has one list of them all, so they are searched for. */
#pragma once

#include "symbolizer/address_space.h"
#include "userspace/process/resident_memory.h"

struct type_memory {
    ARRAY(struct memory_range) ranges;
};

/* Fills an empty `memory`, with 2 GB at most. `heap` is the collector's range, which is left out. */
int type_memory_list(const struct live_process *process, const struct address_space *code, struct memory_range heap,
                     struct type_memory *memory);
void type_memory_done(struct type_memory *memory);
