/* What is known of each process of a profile, beyond its stacks. A zeroed table is empty. */
#pragma once

#include "base/array.h"
#include "base/hash_map.h"

struct process_entry {
    uint32_t pid;
    uint64_t start, end; /* of the time in which it was sampled; `end` is 0 if that is not known */
    uint64_t inexact;
    uint64_t unwatched; /* nanoseconds of that time in which its runtime was not asked for events */
};

struct process_table {
    ARRAY(struct process_entry) entries;
    struct hash_map index_by_pid; /* + 1 */
};

/* An entry with the same pid is widened, and added to. */
int process_table_add(struct process_table *table, struct process_entry entry);
/* NULL if there is none. */
const struct process_entry *process_table_find(const struct process_table *table, uint32_t pid);
void process_table_done(struct process_table *table);
