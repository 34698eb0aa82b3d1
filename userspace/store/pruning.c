#include "userspace/store/pruning.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/io.h"

#define CUT_FILE "cut"

struct candidate {
    const struct store_file *file;
    const struct candidate *cover; /* the merged file that has its samples too, or NULL */
    uint64_t bytes;
    bool is_newest, is_deleted;
};

struct sweep {
    const struct store *store;
    ARRAY(struct candidate) candidates;
    uint64_t bytes;
};

static void sweep_done(struct sweep *sweep)
{
    ARRAY_DONE(&sweep->candidates);
}

static int survey(struct sweep *sweep, const struct store_listing *listing)
{
    if (ARRAY_RESERVE(&sweep->candidates, listing->files.count) < 0)
        return -ENOMEM;
    const struct candidate *covers[EVENT_KIND_COUNT] = {0};
    const struct store_file *newest = &listing->files.items[listing->files.count - 1];
    ARRAY_FOREACH(file, &listing->files) {
        struct candidate *candidate = &sweep->candidates.items[sweep->candidates.count++];
        const struct candidate *cover = covers[file->kind];
        *candidate = (struct candidate){file, cover && store_covers(cover->file, file) ? cover : NULL,
                                        store_measure(sweep->store, file),
                                        .is_newest = file == newest || store_is_same_window(file, newest)};
        sweep->bytes += candidate->bytes;
        if (file->is_merged && !candidate->cover)
            covers[file->kind] = candidate;
    }
    return 0;
}

static void delete_file(struct sweep *sweep, struct candidate *candidate)
{
    (void)unlinkat(sweep->store->fd, candidate->file->name, 0);
    sweep->bytes -= candidate->is_deleted ? 0 : candidate->bytes;
    candidate->is_deleted = true;
}

/* The windows of a merged file go with it, or they would be merged again. */
static void cut_history(struct pruning *pruning, struct sweep *sweep)
{
    ARRAY_FOREACH(candidate, &sweep->candidates) {
        const bool must_go = candidate->cover ? candidate->cover->is_deleted : sweep->bytes > pruning->max_bytes;
        if (!must_go || candidate->is_deleted || candidate->is_newest)
            continue;
        delete_file(sweep, candidate);
        pruning->cut_count += !candidate->cover;
        pruning->cut_until = MAX(pruning->cut_until, candidate->file->end);
    }
}

static void note_cut(const struct pruning *pruning, const struct store *store)
{
    AUTO_TEXT struct text seconds = {0};
    text_printf(&seconds, "%" PRIu64 "\n", pruning->cut_until / SECONDS(1));
    if (pruning->cut_count > 0)
        (void)store_put(store, CUT_FILE, cursor_over(seconds.bytes, seconds.length));
    else if (pruning_read_cut(store) < pruning->oldest_end)
        (void)unlinkat(store->fd, CUT_FILE, 0);
}

void pruning_run(struct pruning *pruning, const struct store *store)
{
    AUTO(store_listing_done) struct store_listing listing = {0};
    AUTO(sweep_done) struct sweep sweep = {.store = store};
    /* The sync makes a merged file's name last through a loss of power, before what it covers is deleted. */
    if (store_list(store, STORE_KINDS, 0, UINT64_MAX, &listing) < 0 || listing.files.count == 0 ||
        survey(&sweep, &listing) < 0 || (fsync(store->fd) < 0 && errno != EINVAL))
        return;
    pruning->listed_count = listing.files.count;
    ARRAY_FOREACH(candidate, &sweep.candidates)
        if (candidate->file->end < pruning->oldest_end || (candidate->cover && candidate->file->is_merged))
            delete_file(&sweep, candidate);
    ARRAY_FOREACH(candidate, &sweep.candidates) {
        const bool is_unsent = candidate->file->kind == EVENT_CPU && candidate->file->serial >= pruning->unsent_serial;
        if (sweep.bytes > pruning->max_bytes && candidate->cover && !is_unsent && !candidate->is_newest)
            delete_file(&sweep, candidate);
    }
    cut_history(pruning, &sweep);
    note_cut(pruning, store);
}

uint64_t pruning_read_cut(const struct store *store)
{
    AUTO_TEXT struct text seconds = {0};
    (void)io_read_file(store->fd, CUT_FILE, KIB, &seconds);
    return SECONDS(strtoull(text_string(&seconds), NULL, 10) % UINT32_MAX);
}
