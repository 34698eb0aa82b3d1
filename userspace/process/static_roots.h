/* Names the static fields that hold a heap. The runtime reports a field without its class, and does not report those of
 * generic classes at all. */
#pragma once

#include "ipc/heap_dump.h"
#include "userspace/process/live_heap.h"

/* Renames the static roots of a whole dump, and adds the missing ones, as far as the process confirms them. Call it
 * right after the walk. */
int static_roots_complete(const struct live_process *process, struct live_heap *heap, struct heap_dump *dump);
