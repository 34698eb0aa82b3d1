#include "symbolizer/jit/name_table.h"

#include <string.h>

#include "base/macros.h"

enum {
    MAX_CANDIDATES = 4096,
    INDEX_BYTES_PER_ENTRY = 64,
};

size_t name_table_bytes(const struct name_table *table)
{
    return table->texts.total_bytes + table->entries.count * (sizeof(struct name_entry) + INDEX_BYTES_PER_ENTRY);
}

int name_table_add(struct name_table *table, const struct name_entry *entry, size_t text_length)
{
    if (name_table_bytes(table) > NAME_TABLE_MAX_BYTES)
        return -EFBIG;
    const size_t length = MIN(text_length, NAME_MAX_BYTES);
    if (!allowance_take(&table->allowance, sizeof(*entry) + INDEX_BYTES_PER_ENTRY + length))
        return -ENOSPC;
    struct name_entry copy = *entry;
    copy.text = arena_copy(&table->texts, entry->text, length);
    if (!copy.text || ARRAY_PUSH(&table->entries, copy) < 0)
        return -ENOMEM;
    return range_index_add(&table->index, entry->start, entry->size, (uint32_t)table->entries.count - 1);
}

static bool covers(const struct name_entry *entry, uint64_t address)
{
    return address - entry->start < entry->size;
}

static const struct name_entry *newest_born_by(const struct name_table *table, uint64_t address, uint64_t time)
{
    const struct name_entry *newest = NULL;
    struct range_search search = {.address = address};
    uint32_t id;
    for (unsigned tried = 0; range_index_next(&table->index, &search, &id); tried++) {
        const struct name_entry *entry = &table->entries.items[id];
        if (tried == MAX_CANDIDATES)
            return NULL;
        if (newest && entry < newest) {
            range_search_skip_older(&search);
        } else if (covers(entry, address) && entry->born_by <= time) {
            newest = entry;
            range_search_skip_older(&search);
        }
    }
    return newest;
}

const struct name_entry *name_table_newest(const struct name_table *table, uint64_t address)
{
    return newest_born_by(table, address, UINT64_MAX);
}

struct name_owner name_table_owner(const struct name_table *table, uint64_t address, uint64_t time)
{
    const struct name_owner undecided = {0};
    if (time < table->complete_since)
        return undecided;

    /* Each later entry that may have been born by then is a rival, unless it only repeats the name. */
    const struct name_entry *settled = newest_born_by(table, address, time);
    if (!settled && table->has_forgotten)
        return undecided;
    struct name_owner owner = {.entry = settled};
    struct range_search search = {.address = address};
    uint32_t id;
    for (unsigned tried = 0; range_index_next(&table->index, &search, &id); tried++) {
        const struct name_entry *entry = &table->entries.items[id];
        if (tried == MAX_CANDIDATES)
            return undecided;
        if (settled && entry <= settled)
            range_search_skip_older(&search);
        else if (!covers(entry, address))
            continue;
        else if (entry->born_after > time)
            owner.is_superseded = true;
        else if (!owner.entry)
            owner.entry = entry;
        else if (owner.entry->start != entry->start || strcmp(owner.entry->text, entry->text) != 0)
            return undecided;
    }
    return owner;
}

int name_table_forget(struct name_table *table, bool (*is_kept)(const struct name_entry *entry))
{
    struct name_table kept = {.complete_since = table->complete_since, .has_forgotten = true};
    ARRAY_FOREACH(entry, &table->entries) {
        if ((!is_kept || is_kept(entry)) && name_table_newest(table, entry->start) == entry &&
            name_table_add(&kept, entry, strlen(entry->text)) < 0) {
            name_table_done(&kept);
            return -ENOMEM;
        }
    }
    name_table_done(table);
    *table = kept;
    return 0;
}

void name_table_done(struct name_table *table)
{
    ARRAY_DONE(&table->entries);
    range_index_done(&table->index);
    arena_done(&table->texts);
    allowance_done(&table->allowance);
}
