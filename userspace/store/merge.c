#include "userspace/store/merge.h"

#include <fcntl.h>

#include "base/io.h"
#include "userspace/profile/excerpt.h"
#include "userspace/store/merged_file.h"
#include "userspace/store/window_reader.h"

/* What has been gathered is written out once it takes this much memory, so a very busy service has several sections. */
#define MAX_GATHERED_BYTES (16 * MIB)

struct merge {
    const struct store *store;
    int cancel_fd;
    struct store_draft draft;
    struct merged_file made;
    struct piece gathered;
    const char *service; /* of all that is gathered, or NULL if that may be of several */
    ARRAY(struct merged_file) sources;
};

static void merge_done(struct merge *merge)
{
    store_draft_done(&merge->draft);
    merged_file_done(&merge->made);
    piece_done(&merge->gathered);
    ARRAY_FOREACH(source, &merge->sources)
        merged_file_done(source);
    ARRAY_DONE(&merge->sources);
}

static uint64_t start_if_of_service(void *service, const struct label *labels, size_t count)
{
    const char *own = label_find(labels, count, LABEL_SERVICE);
    return strcmp(own ? own : "", service) == 0 ? 0 : EXCERPT_NEVER;
}

static int write_each_service(struct merge *merge)
{
    const struct profile *all = &merge->gathered.stacks;
    AUTO(hash_map_done) struct hash_map written = {0}; /* by the address of the name, which is unique */
    int result = 0;
    for (uint32_t labels = 0; labels < all->label_sets.sets.count && result == 0; labels++) {
        const char *service = profile_label(all, labels, LABEL_SERVICE);
        const uint64_t key = service[0] ? (uintptr_t)service : 0;
        if (hash_map_number(&written, key))
            continue;
        AUTO(piece_done) struct piece own = {.has_times = merge->gathered.has_times};
        const struct excerpt excerpt = {start_if_of_service, .context = (char *)service, .keeps_times = true};
        if (hash_map_set_number(&written, key, 1) < 0 || excerpt_add(&own.stacks, all, &excerpt) < 0)
            return -ENOMEM;
        result = merged_file_add(&merge->made, &merge->draft, service, &own);
    }
    return result;
}

static int write_gathered(struct merge *merge)
{
    int result = 0;
    if (merge->gathered.stacks.samples.count > 0)
        result = merge->service ? merged_file_add(&merge->made, &merge->draft, merge->service, &merge->gathered)
                                : write_each_service(merge);
    piece_done(&merge->gathered);
    return result;
}

static size_t memory_of(const struct profile *profile)
{
    return profile->strings.storage.total_bytes + profile->tree.nodes.count * sizeof(struct stack_node) +
           profile->moments.count * sizeof(struct profile_moment) +
           profile->samples.count * sizeof(struct profile_sample) + hash_map_bytes(&profile->tree.node_by_edge) +
           hash_map_bytes(&profile->sample_index);
}

static int gather(void *context, const struct catalog *catalog, const struct piece *piece)
{
    (void)catalog;
    struct merge *merge = context;
    struct piece *gathered = &merge->gathered;
    if (io_is_readable(merge->cancel_fd))
        return -ECANCELED;
    if (piece->stacks.moments.count == 0)
        return 0;
    const bool fits = gathered->has_times == piece->has_times && gathered->stacks.period == piece->stacks.period &&
                      memory_of(&gathered->stacks) < MAX_GATHERED_BYTES;
    const int result = fits ? 0 : write_gathered(merge);
    gathered->has_times = piece->has_times;
    return result < 0 ? result
                      : MIN(excerpt_add(&gathered->stacks, &piece->stacks, &(struct excerpt){.keeps_times = true}), 0);
}

static int merge_windows(struct merge *merge, const struct store_file *files, size_t count, struct text *why)
{
    int result = 0;
    for (size_t first = 0, length; first < count && result == 0; first += length) {
        struct window_reader reader = {merge->store, NULL, gather, merge, .flaws = why};
        length = window_reader_count_parts(files + first, count - first);
        result = window_reader_run(&reader, files + first, length);
        if (result == 0)
            result = why->length > 0 ? -EBADMSG : catalog_append(&merge->made.catalog, &reader.catalog);
        catalog_done(&reader.catalog);
    }
    return result < 0 ? result : write_gathered(merge);
}

static int merge_service(struct merge *merge, const char *service)
{
    merge->service = service;
    ARRAY_FOREACH(source, &merge->sources) {
        ARRAY_FOREACH(section, &source->sections) {
            if (strcmp(merged_file_service(source, section), service) != 0)
                continue;
            AUTO(piece_done) struct piece piece = {0};
            int result = merged_file_read(source, section, &piece);
            if (result == 0)
                result = gather(merge, NULL, &piece);
            if (result < 0)
                return result;
        }
    }
    return write_gathered(merge);
}

/* One service at a time, which takes least memory. */
static int merge_merged(struct merge *merge, const struct store_file *files, size_t count)
{
    AUTO(string_table_done) struct string_table services = {0};
    int result = ARRAY_RESERVE(&merge->sources, count);
    for (size_t i = 0; i < count && result == 0; i++) {
        struct merged_file *source = &merge->sources.items[merge->sources.count++];
        result = merged_file_open(source, io_reopen_regular(io_open(merge->store->fd, files[i].name, O_PATH)),
                                  files[i].start);
        if (result == 0)
            result = catalog_append(&merge->made.catalog, &source->catalog);
        uint32_t id;
        for (size_t section = 0; section < source->sections.count && result == 0; section++)
            result = string_table_intern(&services, merged_file_service(source, &source->sections.items[section]), &id);
    }
    for (uint32_t id = 0; id <= services.strings.count && result == 0; id++)
        result = merge_service(merge, string_table_get(&services, id));
    return result;
}

int merge_files(const struct store *store, const struct store_file *files, size_t count, int cancel_fd,
                struct text *why)
{
    const struct store_file *last = &files[count - 1];
    struct store_file made = {files->serial, last->last_serial, files->start,
                              last->end,     files->kind,       .is_merged = true};
    store_name_file(&made);
    AUTO(merge_done) struct merge merge = {store, cancel_fd, .made = {.fd = -1, .origin = made.start}};
    int result = store_draft_open(&merge.draft, store, "merged");
    if (result == 0)
        result = files->is_merged ? merge_merged(&merge, files, count) : merge_windows(&merge, files, count, why);
    if (result == 0)
        result = merged_file_finish(&merge.made, &merge.draft);
    if (result == 0)
        result = store_draft_commit(&merge.draft, made.name);
    text_truncate(why, strcspn(text_string(why), "\n"));
    if (result < 0 && why->length == 0)
        text_add(why, result == -EBADMSG ? "one of them is damaged" : strerror(-result));
    return result;
}
