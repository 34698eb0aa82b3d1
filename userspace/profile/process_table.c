#include "userspace/profile/process_table.h"

#include "base/macros.h"

int process_table_add(struct process_table *table, struct process_entry entry)
{
    const uint64_t found = hash_map_number(&table->index_by_pid, entry.pid);
    if (!found)
        return ARRAY_PUSH(&table->entries, entry) < 0
                   ? -ENOMEM
                   : hash_map_set_number(&table->index_by_pid, entry.pid, table->entries.count);
    struct process_entry *known = &table->entries.items[found - 1];
    if (entry.end)
        known->start = known->end ? MIN(known->start, entry.start) : entry.start;
    known->end = MAX(known->end, entry.end);
    known->inexact += entry.inexact;
    known->unwatched += entry.unwatched;
    return 0;
}

const struct process_entry *process_table_find(const struct process_table *table, uint32_t pid)
{
    const uint64_t found = hash_map_number(&table->index_by_pid, pid);
    return found ? &table->entries.items[found - 1] : NULL;
}

void process_table_done(struct process_table *table)
{
    ARRAY_DONE(&table->entries);
    hash_map_done(&table->index_by_pid);
}
