#include "userspace/store/reading.h"

#include <fcntl.h>

#include "base/io.h"
#include "userspace/profile/excerpt.h"
#include "userspace/store/merged_file.h"
#include "userspace/store/window_file.h"
#include "userspace/store/window_reader.h"

#define MAX_TRIES 4

struct reader {
    struct reading *reading;
    const struct store *store;
    const struct reading_options *options;
    bool keeps_times;
    uint64_t piece_since;             /* for the piece that is being added */
    struct hash_map start_by_process; /* as far as it has read, if warm-ups are left out */
};

static void reader_done(struct reader *reader)
{
    hash_map_done(&reader->start_by_process);
}

static bool chooses(void *context, struct label *labels, size_t count)
{
    const struct reading_options *options = ((const struct reader *)context)->options;
    return !options->chooses || options->chooses(options->context, labels, count);
}

static void reduce(void *context, struct label *labels, size_t count)
{
    const struct reading_options *options = ((const struct reader *)context)->options;
    if (options->reduce)
        options->reduce(options->context, labels, count);
}

static uint64_t end_of_warm_up(const struct reader *reader, const struct label *labels, size_t count)
{
    const uint64_t length = reader->options->warm_up;
    return length ? hash_map_number(&reader->start_by_process, catalog_identify(labels, count)) + length : 0;
}

static uint64_t find_start(void *context, const struct label *labels, size_t count)
{
    const struct reader *reader = context;
    const struct reading_options *options = reader->options;
    if (options->chooses && !options->chooses(options->context, labels, count))
        return EXCERPT_NEVER;
    return MAX(reader->piece_since, end_of_warm_up(reader, labels, count));
}

static int note_starts(struct reader *reader, const struct catalog *catalog)
{
    for (size_t i = 0; reader->options->warm_up && i < catalog->presences.count; i++) {
        const struct presence *presence = &catalog->presences.items[i];
        struct label labels[LABEL_MAX_PER_SAMPLE];
        const uint64_t key =
            catalog_identify(labels, profile_list_labels(&catalog->processes, presence->process, labels));
        if ((presence_is_new(catalog, presence) || !hash_map_number(&reader->start_by_process, key)) &&
            hash_map_set_number(&reader->start_by_process, key, MAX(presence->start, 1)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static uint64_t first_touched_start(const struct catalog *catalog, uint64_t since)
{
    ARRAY_FOREACH(window, &catalog->windows)
        if (window->end > since)
            return window->start;
    return EXCERPT_NEVER;
}

static int add_piece(struct reader *reader, const struct catalog *catalog, const struct piece *piece)
{
    const struct reading_options *options = reader->options;
    struct profile *profile = &reader->reading->profile;
    reader->piece_since = piece->has_times ? options->since : first_touched_start(catalog, options->since);
    const struct excerpt excerpt = {
        find_start, reduce, reader, options->until, reader->keeps_times, options->drops_raw_names};
    const int result = excerpt_add(profile, &piece->stacks, &excerpt);
    reader->reading->has_too_many_times |= profile->moments.count > READING_MAX_MOMENTS;
    if (result > 0 && (!piece->has_times || reader->reading->has_too_many_times)) {
        reader->keeps_times = false;
        ARRAY_DONE(&profile->moments);
    }
    return MIN(result, 0);
}

static bool is_touched(const struct reading_options *options, uint64_t start, uint64_t end)
{
    return end > options->since && start < options->until;
}

/* Gives whether the process was there in the stretch that is read. */
static bool add_up_presence(struct reader *reader, const struct catalog_window *window, const struct presence *presence,
                            uint64_t warm_at)
{
    const struct reading_options *options = reader->options;
    struct reading *reading = reader->reading;
    const uint64_t since = MAX(window->has_times ? options->since : 0, warm_at);
    const uint64_t until = window->has_times ? options->until : UINT64_MAX;
    const uint64_t start = MAX(presence->start, since);
    const uint64_t end = MIN(presence->end, until);
    if (start >= end || (!window->has_times && window->start < warm_at))
        return false;
    if (options->is_of_processes)
        profile_cover(&reading->profile, start, end, 0);
    else
        profile_cover(&reading->profile, MAX(window->start, since), MIN(window->end, until), 0);
    const double unwatched_share = (double)presence->unwatched / (double)(presence->end - presence->start);
    reading->process_time += end - start;
    reading->unwatched_time += (uint64_t)(MIN(unwatched_share, 1) * (double)(end - start));
    reading->quality.inexact += presence->inexact;
    return true;
}

static int add_up(struct reader *reader, const struct catalog *catalog)
{
    struct reading *reading = reader->reading;
    const struct catalog_window *counted = NULL;
    ARRAY_FOREACH(window, &catalog->windows) {
        const bool counts = is_touched(reader->options, window->start, window->end);
        reading->quality.lost += counts ? window->quality.lost : 0;
        reading->quality.dropped += counts ? window->quality.dropped : 0;
    }
    ARRAY_FOREACH(presence, &catalog->presences) {
        const struct catalog_window *window = &catalog->windows.items[presence->window];
        struct label labels[LABEL_MAX_PER_SAMPLE];
        const size_t count = profile_list_labels(&catalog->processes, presence->process, labels);
        if (!is_touched(reader->options, window->start, window->end) || !chooses(reader, labels, count))
            continue;
        if (reader->options->wants_inventory &&
            inventory_add(&reading->inventory, labels, count, presence, presence_is_new(catalog, presence)) < 0)
            return -ENOMEM;
        if (!add_up_presence(reader, window, presence, end_of_warm_up(reader, labels, count)) || window == counted)
            continue;
        counted = window;
        reading->window_count++;
        reading->timeless_windows += !window->has_times;
        reading->uncounted_windows += !window->has_quality;
        reading->quality.without_endpoint += window->quality.without_endpoint;
        reading->quality.without_trace += window->quality.without_trace;
    }
    return 0;
}

static int take_part(void *context, const struct catalog *catalog, const struct piece *piece)
{
    struct reader *reader = context;
    const int result = note_starts(reader, catalog);
    return result < 0 || !reader->options->wants_samples ? result : add_piece(reader, catalog, piece);
}

static int read_window(struct reader *reader, const struct store_file *parts, size_t count)
{
    AUTO_TEXT struct text flaws = {0};
    struct window_reader window = {reader->store, chooses, take_part, reader, .flaws = &flaws};
    int result = window_reader_run(&window, parts, count);
    if (result == 0)
        result = add_up(reader, &window.catalog);
    catalog_done(&window.catalog);
    if (flaws.length > 0 && is_touched(reader->options, parts->start, parts->end)) {
        text_add(&reader->reading->flaws, flaws.bytes);
        reader->reading->incomplete_windows++;
    }
    return result;
}

/* Leaves the sections of the services that have a chosen process in the stretch, and checks those. */
static int choose_sections(struct reader *reader, struct merged_file *file)
{
    const struct catalog *catalog = &file->catalog;
    AUTO(hash_map_done) struct hash_map services = {0};
    for (size_t i = 0; reader->options->wants_samples && i < catalog->presences.count; i++) {
        const struct presence *presence = &catalog->presences.items[i];
        const struct catalog_window *window = &catalog->windows.items[presence->window];
        const struct stored_label *service = profile_find_label(&catalog->processes, presence->process, LABEL_SERVICE);
        struct label labels[LABEL_MAX_PER_SAMPLE];
        if (is_touched(reader->options, window->start - MIN(window->start, WINDOW_MARGIN),
                       window->end + WINDOW_MARGIN) &&
            chooses(reader, labels, profile_list_labels(&catalog->processes, presence->process, labels)) &&
            hash_map_set_number(&services, service ? service->value : 0, 1) < 0)
            return -ENOMEM;
    }
    size_t kept = 0;
    ARRAY_FOREACH(section, &file->sections) {
        if (!hash_map_number(&services, section->service))
            continue;
        const int result = merged_file_check(file, section);
        if (result < 0)
            return result;
        file->sections.items[kept++] = *section;
    }
    file->sections.count = kept;
    return 0;
}

static void note_flaw(struct reading *reading, const char *name, const char *consequence, int error)
{
    text_printf(&reading->flaws, "%s is left out%s: %s\n", name, consequence,
                error == -EBADMSG ? "it is damaged" : strerror(-error));
    reading->incomplete_windows++;
}

/* Gives whether it was used. If not, the files that it covers can still be, as far as they are there. */
static int read_merged(struct reader *reader, const struct store_file *listed)
{
    AUTO(merged_file_done) struct merged_file file = MERGED_FILE_CLOSED;
    int result =
        merged_file_open(&file, io_reopen_regular(io_open(reader->store->fd, listed->name, O_PATH)), listed->start);
    if (result == 0)
        result = choose_sections(reader, &file);
    if (result == -ENOMEM || result == -ENOENT)
        return result;
    if (result < 0) {
        note_flaw(reader->reading, listed->name, ", for any of its windows that are still there", result);
        return 0;
    }
    if (note_starts(reader, &file.catalog) < 0 || add_up(reader, &file.catalog) < 0)
        return -ENOMEM;
    ARRAY_FOREACH(section, &file.sections) {
        AUTO(piece_done) struct piece piece = {0};
        result = merged_file_read(&file, section, &piece);
        if (result == -ENOMEM || (result == 0 && add_piece(reader, &file.catalog, &piece) < 0))
            return -ENOMEM;
        if (result < 0)
            note_flaw(reader->reading, listed->name, " in part", result);
    }
    return 1;
}

/* -ENOENT if a file has been deleted meanwhile, unless this is the last try. */
static int read_listed(struct reading *reading, const struct store *store, const struct reading_options *options,
                       bool is_last_try)
{
    AUTO(reader_done) struct reader reader = {reading, store, options, .keeps_times = options->keeps_times};
    AUTO(store_listing_done) struct store_listing listing = {0};
    const uint64_t since = options->since - MIN(options->since, WINDOW_MARGIN + options->warm_up);
    int result = store_list(store, EVENT_BIT(options->kind), since, MAX(options->until, options->until + WINDOW_MARGIN),
                            &listing);
    const struct store_file *cover = NULL;
    reading->profile.event = options->kind;
    for (size_t first = 0, count; first < listing.files.count && result >= 0; first += count) {
        const struct store_file *file = &listing.files.items[first];
        count = window_reader_count_parts(file, listing.files.count - first);
        if (store_covers(cover, file)) {
            count = 1;
            continue;
        }
        result = file->is_merged ? read_merged(&reader, file) : read_window(&reader, file, count);
        cover = result > 0 ? file : cover;
        if (result == -ENOENT && is_last_try) {
            note_flaw(reading, file->name, "", result);
            result = 0;
        }
    }
    return MIN(result, 0);
}

int reading_run(struct reading *reading, const struct store *store, const struct reading_options *options)
{
    int result = -ENOENT;
    /* A file that has gone may have been merged into one that the listing did not have yet. */
    for (unsigned try = 1; result == -ENOENT; try++) {
        reading_done(reading);
        result = read_listed(reading, store, options, try == MAX_TRIES);
    }
    /* Its only samples are those that lie just outside their windows. */
    if (reading->window_count == 0 && reading->profile.samples.count > 0)
        profile_cover(&reading->profile, options->since, MIN(options->until, options->since + WINDOW_MARGIN), 0);
    return result;
}

void reading_done(struct reading *reading)
{
    profile_done(&reading->profile);
    inventory_done(&reading->inventory);
    text_done(&reading->flaws);
    *reading = (struct reading){0};
}
