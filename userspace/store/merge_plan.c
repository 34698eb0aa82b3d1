#include "userspace/store/merge_plan.h"

#include "base/clock.h"
#include "userspace/store/merge.h"

#define WINDOWS_IN_SHORT_SLOT 10
#define MIDDLE_SLOT SECONDS(600)
#define LONG_SLOT SECONDS(3600)
#define MAX_PARTS_OF_STORE 8
#define MAX_MERGED_SOURCES 64 /* each takes a descriptor */

struct run {
    const struct store_file *files;
    size_t count;
};

/* Leaves the files that no other one covers. */
static void drop_covered(struct store_listing *listing, uint64_t end_serial)
{
    const struct store_file *cover = NULL;
    size_t kept = 0;
    ARRAY_FOREACH(file, &listing->files) {
        if (store_covers(cover, file) || file->serial >= end_serial)
            continue;
        listing->files.items[kept] = *file;
        cover = file->is_merged ? &listing->files.items[kept] : cover;
        kept++;
    }
    listing->files.count = kept;
}

/* The length of the slot in which the file is to be merged now, or 0. */
static uint64_t slot_of(const struct merge_plan *plan, const struct store_file *file, uint64_t now)
{
    const uint64_t slots[] = {LONG_SLOT, MIDDLE_SLOT, MIN(WINDOWS_IN_SHORT_SLOT * plan->window, MIDDLE_SLOT)};
    for (size_t i = file->is_merged ? 0 : COUNT_OF(slots) - 1; i < COUNT_OF(slots); i++)
        if (file->start / slots[i] != now / slots[i])
            return slots[i];
    return 0;
}

static bool continues(struct run run, uint64_t slot)
{
    const struct store_file *last = &run.files[run.count - 1];
    const struct store_file *next = last + 1;
    return next->is_merged == last->is_merged && next->start / slot == last->start / slot &&
           (next->start >= last->end || store_is_same_window(last, next)) &&
           (!next->is_merged || run.count < MAX_MERGED_SOURCES);
}

static uint64_t key_of(struct run run)
{
    return hash_bytes(run.files->name, strlen(run.files->name), run.files[run.count - 1].last_serial);
}

static bool is_too_large(const struct merge_plan *plan, struct run run)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < run.count; i++)
        bytes += store_measure(plan->store, &run.files[i]);
    return bytes > plan->max_bytes / MAX_PARTS_OF_STORE;
}

/* The windows of an hour go before its merged files, so that those are merged only once. */
static struct run find_run(struct merge_plan *plan, const struct store_listing *listing, uint64_t now)
{
    struct run found = {0};
    for (size_t first = 0; first < listing->files.count;) {
        struct run run = {&listing->files.items[first], 1};
        if (found.files && run.files->start / LONG_SLOT != found.files->start / LONG_SLOT)
            break;
        const uint64_t slot = slot_of(plan, run.files, now);
        while (slot && first + run.count < listing->files.count && continues(run, slot))
            run.count++;
        first += run.count;
        if (!slot || (run.files->is_merged && run.count == 1) || hash_map_number(&plan->refused, key_of(run)))
            continue;
        if (is_too_large(plan, run))
            continue;
        if (!run.files->is_merged)
            return run;
        found = found.files ? found : run;
    }
    return found;
}

static bool may_pass(int error)
{
    return error == -ENOSPC || error == -EDQUOT || error == -ENOMEM || error == -EMFILE || error == -ENOENT ||
           error == -ECANCELED;
}

int merge_plan_step(struct merge_plan *plan, uint64_t now, uint64_t end_serial, struct text *why)
{
    AUTO(store_listing_done) struct store_listing all = {0};
    if (store_list(plan->store, STORE_KINDS, 0, UINT64_MAX, &all) < 0)
        return 0;
    EVENT_FOREACH(kind, STORE_KINDS) {
        AUTO(store_listing_done) struct store_listing listing = {0};
        ARRAY_FOREACH(file, &all.files)
            if (file->kind == kind && ARRAY_PUSH(&listing.files, *file) < 0)
                return 0;
        drop_covered(&listing, end_serial);
        const struct run run = find_run(plan, &listing, now);
        if (!run.files)
            continue;
        AUTO_TEXT struct text reason = {0};
        const int result = merge_files(plan->store, run.files, run.count, plan->cancel_fd, &reason);
        if (result == 0)
            return 1;
        if (!may_pass(result))
            (void)hash_map_set_number(&plan->refused, key_of(run), 1);
        return EXPLAIN(why, result, "the %zu files from %s on are not merged: %s", run.count, run.files->name,
                       text_string(&reason));
    }
    return 0;
}

void merge_plan_done(struct merge_plan *plan)
{
    hash_map_done(&plan->refused);
}
