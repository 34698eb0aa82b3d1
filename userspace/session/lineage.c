#include "userspace/session/lineage.h"

/* A program with more lives long enough to be looked at itself. */
#define MAX_MAPPINGS 64
#define MAX_PATHS 65536

static struct lineage_entry *find_entry(const struct lineage *lineage, pid_t pid)
{
    ARRAY_FOREACH(entry, &lineage->entries)
        if (entry->pid == pid)
            return entry;
    return NULL;
}

static void remove_entry(struct lineage *lineage, struct lineage_entry *entry)
{
    ARRAY_DONE(&entry->mappings);
    *entry = lineage->entries.items[--lineage->entries.count];
}

int lineage_add_root(struct lineage *lineage, pid_t pid)
{
    return ARRAY_PUSH(&lineage->entries, (struct lineage_entry){pid, .is_incomplete = true});
}

static bool take_fork(struct lineage *lineage, const struct task_event *event)
{
    const struct lineage_entry *parent = find_entry(lineage, event->parent);
    if (!parent)
        return false;
    struct lineage_entry child = {event->pid, .is_incomplete = parent->is_incomplete};
    memcpy(child.name, parent->name, sizeof(child.name));
    ARRAY_FOREACH(mapping, &parent->mappings)
        child.is_incomplete |= ARRAY_PUSH(&child.mappings, *mapping) < 0;
    if (ARRAY_PUSH(&lineage->entries, child) < 0)
        ARRAY_DONE(&child.mappings);
    return true;
}

static void add_mapping(struct lineage *lineage, struct lineage_entry *entry, struct mapping mapping)
{
    uint32_t path;
    entry->is_incomplete |= entry->mappings.count == MAX_MAPPINGS || lineage->paths.strings.count == MAX_PATHS;
    if (entry->is_incomplete || string_table_intern(&lineage->paths, mapping.path, &path) < 0) {
        entry->is_incomplete = true;
        return;
    }
    mapping.path = string_table_get(&lineage->paths, path);
    entry->is_incomplete = ARRAY_PUSH(&entry->mappings, mapping) < 0;
}

bool lineage_apply(struct lineage *lineage, const struct task_event *event)
{
    if (event->kind == TASK_EVENT_LOSS) {
        ARRAY_FOREACH(entry, &lineage->entries)
            entry->is_incomplete = true;
        return false;
    }
    struct lineage_entry *entry = find_entry(lineage, event->pid);
    if (entry && event->kind == TASK_EVENT_MAPPING) {
        add_mapping(lineage, entry, event->mapping);
    } else if (entry && event->kind == TASK_EVENT_EXEC) {
        entry->mappings.count = 0;
        entry->is_incomplete = false;
        memcpy(entry->name, event->name, sizeof(entry->name));
    } else if (entry) {
        remove_entry(lineage, entry); /* at a fork, it is an earlier process whose exit was missed */
    }
    return event->kind == TASK_EVENT_FORK ? take_fork(lineage, event) : entry != NULL;
}

const struct lineage_entry *lineage_find(const struct lineage *lineage, pid_t pid)
{
    const struct lineage_entry *entry = find_entry(lineage, pid);
    return entry && !entry->is_incomplete ? entry : NULL;
}

void lineage_done(struct lineage *lineage)
{
    ARRAY_FOREACH(entry, &lineage->entries)
        ARRAY_DONE(&entry->mappings);
    ARRAY_DONE(&lineage->entries);
    string_table_done(&lineage->paths);
}
