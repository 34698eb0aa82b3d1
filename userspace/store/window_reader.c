#include "userspace/store/window_reader.h"

#include <inttypes.h>

#include "userspace/store/window_file.h"

size_t window_reader_count_parts(const struct store_file *first, size_t count)
{
    size_t length = 1;
    while (length < count && store_is_same_window(first, first + length))
        length++;
    return length;
}

/* The catalog has one window, so a process's id is also the index of its presence. */
static int add_presence(struct catalog *catalog, const struct window_notes *notes, uint32_t process)
{
    const struct catalog_window *window = catalog->windows.items;
    const uint32_t pid = label_pid(profile_label(&catalog->processes, process, LABEL_PID));
    struct presence presence = {.process = process, .start = window->start, .end = window->end};
    window_notes_narrow(notes, pid, &presence.start, &presence.end);
    const struct process_entry *entry = process_table_find(&notes->processes, pid);
    presence.inexact = entry ? entry->inexact : 0;
    presence.unwatched = entry ? entry->unwatched : 0;
    /* The notes are by pid, which may have had other labels earlier in the window. */
    for (uint32_t other = 0; presence.inexact > 0 && other < process; other++)
        if (label_pid(profile_label(&catalog->processes, other, LABEL_PID)) == pid)
            presence.inexact = 0;
    return ARRAY_PUSH(&catalog->presences, presence);
}

static int count_samples(struct catalog *catalog, const struct window_notes *notes, const struct profile *stacks)
{
    AUTO_FREE uint32_t *processes = calloc(stacks->label_sets.sets.count + 1, sizeof(*processes));
    if (!processes)
        return -ENOMEM;
    for (uint32_t id = 0; id < stacks->label_sets.sets.count; id++) {
        struct label labels[LABEL_MAX_PER_SAMPLE];
        if (catalog_add_process(catalog, labels, profile_list_labels(stacks, id, labels), &processes[id]) < 0 ||
            (processes[id] == catalog->presences.count && add_presence(catalog, notes, processes[id]) < 0))
            return -ENOMEM;
    }
    ARRAY_FOREACH(sample, &stacks->samples) {
        catalog->presences.items[processes[sample->labels]].count += sample->count;
        catalog->presences.items[processes[sample->labels]].amount += sample->amount;
    }
    return 0;
}

static int read_part(struct window_reader *reader, const struct store_file *file, struct window_notes *notes)
{
    AUTO(piece_done) struct piece piece = {0};
    AUTO_TEXT struct text why = {0};
    const int result = store_read_window(reader->store, file, reader->filter, reader->context, &piece.stacks, &why);
    if (result == -ENOMEM || result == -ENOENT)
        return result;
    if (result < 0) {
        text_printf(reader->flaws, "%s is left out: %s\n", file->name, text_string(&why));
        return 0;
    }
    piece.has_times = piece.stacks.moments.count > 0 || profile_count_samples(&piece.stacks) == 0;
    if (window_notes_take(notes, &piece.stacks) < 0 || count_samples(&reader->catalog, notes, &piece.stacks) < 0 ||
        (!piece.has_times && profile_date_samples(&piece.stacks, file->start) < 0))
        return -ENOMEM;
    struct catalog_window *window = reader->catalog.windows.items;
    window->has_times &= piece.has_times;
    window->has_quality = notes->has_quality;
    window->quality = notes->quality;
    return reader->take(reader->context, &reader->catalog, &piece);
}

int window_reader_run(struct window_reader *reader, const struct store_file *parts, size_t count)
{
    AUTO(window_notes_done) struct window_notes notes = {0};
    int result =
        ARRAY_PUSH(&reader->catalog.windows, (struct catalog_window){parts->start, parts->end, .has_times = true});
    for (size_t i = 0; i < count && result == 0; i++)
        result = read_part(reader, &parts[i], &notes);
    if (result == 0 && count < notes.part_count)
        text_printf(reader->flaws, "the window of %s is incomplete: %zu of its %" PRIu64 " files are there\n",
                    parts->name, count, notes.part_count);
    return result;
}
