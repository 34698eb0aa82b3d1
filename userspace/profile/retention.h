/* Turns a heap into stacks of what keeps what alive: root, type, type. An object counts once, on a shortest path from a
 * static field if one reaches it, and else from another root. */
#pragma once

#include "ipc/heap_dump.h"
#include "userspace/profile/profile.h"

/* Without `is_whole` the references cannot be told apart, and every type stands right under one root that says so. */
int retention_add(const struct heap_dump *dump, bool is_whole, const struct label *labels, size_t label_count,
                  struct profile *profile);
