#include "userspace/store/reading.h"

#include <inttypes.h>

static bool choose(void *context, struct label *labels, size_t count)
{
    struct reading *reading = context;
    const uint32_t pid = label_pid(label_find(labels, count, LABEL_PID)); /* the filter may take it away */
    if (reading->filter && !reading->filter(reading->context, labels, count))
        return false;
    reading->has_failed |= hash_map_set_number(&reading->chosen_pids, pid, 1) < 0;
    return true;
}

static int read_parts(struct reading *reading, struct profile *profile)
{
    const struct store_listing *listing = reading->listing;
    size_t read_count = 0;
    size_t damaged_count = 0;
    for (; reading->next_file < listing->windows.count; reading->next_file++) {
        const struct store_window *file = &listing->windows.items[reading->next_file];
        if (!store_is_same_window(file, &reading->window))
            break;
        AUTO_TEXT struct text flaw = {0};
        text_printf(&flaw, "%s is left out: ", file->name);
        const int result = store_merge(reading->store, file, choose, reading, profile, &flaw);
        if (result == -ENOMEM || reading->has_failed)
            return -ENOMEM;
        const bool is_damaged = result < 0 && result != -ENOENT; /* that one has just been pruned */
        if (is_damaged && reading->note_flaw)
            reading->note_flaw(text_string(&flaw));
        read_count += result == 0;
        damaged_count += is_damaged;
    }
    if (window_notes_take(&reading->notes, profile) < 0)
        return -ENOMEM;
    const bool lacks_parts = read_count + damaged_count < reading->notes.part_count;
    if (lacks_parts && reading->note_flaw) {
        AUTO_TEXT struct text flaw = {0};
        text_printf(&flaw, "the window of %s is incomplete: %zu of its %" PRIu64 " files are there",
                    reading->window.name, read_count + damaged_count, reading->notes.part_count);
        reading->note_flaw(text_string(&flaw));
    }
    reading->incomplete_windows += lacks_parts || damaged_count > 0;
    return 0;
}

static void add_up(struct reading *reading)
{
    reading->quality.lost += reading->notes.quality.lost;
    reading->quality.dropped += reading->notes.quality.dropped;
    if (reading->chosen_pids.count == 0)
        return;
    if (reading->window_count++ == 0)
        reading->start = UINT64_MAX;
    reading->quality.without_endpoint += reading->notes.quality.without_endpoint;
    reading->quality.without_trace += reading->notes.quality.without_trace;
    reading->uncounted_windows += !reading->notes.has_quality;
    HASH_MAP_FOREACH(slot, &reading->chosen_pids) {
        const struct process_entry *process = process_table_find(&reading->notes.processes, (uint32_t)slot->key);
        uint64_t start = reading->window.start;
        uint64_t end = reading->window.end;
        if (reading->is_of_processes)
            window_notes_narrow(&reading->notes, (uint32_t)slot->key, &start, &end);
        reading->start = MIN(reading->start, start);
        reading->end = MAX(reading->end, end);
        reading->quality.inexact += process ? process->inexact : 0;
    }
}

int reading_next(struct reading *reading, struct profile *profile)
{
    reading_done(reading);
    if (reading->next_file >= reading->listing->windows.count)
        return 0;
    reading->window = reading->listing->windows.items[reading->next_file];
    if (read_parts(reading, profile) < 0)
        return -ENOMEM;
    add_up(reading);
    return 1;
}

void reading_done(struct reading *reading)
{
    window_notes_done(&reading->notes);
    hash_map_done(&reading->chosen_pids);
}
