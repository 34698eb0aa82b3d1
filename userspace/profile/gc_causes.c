#include "userspace/profile/gc_causes.h"

#include <inttypes.h>

#include "base/clock.h"
#include "userspace/profile/category.h"

#define MAX_CAUSES 6
#define MAX_METHODS 3

struct total {
    uint32_t name;
    uint64_t count, pause;
};

struct totals {
    ARRAY(struct total) all;
    struct hash_map index_by_name; /* + 1 */
};

static void totals_done(struct totals *totals)
{
    ARRAY_DONE(&totals->all);
    hash_map_done(&totals->index_by_name);
}

static int add(struct totals *totals, uint32_t name, const struct profile_sample *sample)
{
    uint64_t found = hash_map_number(&totals->index_by_name, name);
    if (!found && (ARRAY_PUSH(&totals->all, (struct total){name, 0, 0}) < 0 ||
                   hash_map_set_number(&totals->index_by_name, name, found = totals->all.count) < 0))
        return -ENOMEM;
    totals->all.items[found - 1].count += sample->count;
    totals->all.items[found - 1].pause += sample->amount;
    return 0;
}

static int compare_pauses(const void *left, const void *right)
{
    return COMPARE(((const struct total *)right)->pause, ((const struct total *)left)->pause);
}

static int compare_counts(const void *left, const void *right)
{
    return COMPARE(((const struct total *)right)->count, ((const struct total *)left)->count);
}

/* The name of the innermost method of the application, or else of any; 0 if there is none. */
static uint32_t find_method(const struct profile *profile, uint32_t node)
{
    uint32_t innermost = 0;
    for (; node; node = stack_tree_node(&profile->tree, node).parent) {
        const struct profile_function *function = profile_leaf(profile, node);
        if (category_of(profile, function) == CATEGORY_APP)
            return function->name;
        if (!innermost && function->kind == FRAME_MANAGED)
            innermost = function->name;
    }
    return innermost;
}

static int describe(const struct profile *profile, const struct total *cause, struct text *out)
{
    AUTO(totals_done) struct totals methods = {0};
    ARRAY_FOREACH(sample, &profile->samples) {
        const bool is_of_cause = profile_leaf(profile, sample->stack)->name == cause->name;
        const uint32_t method = is_of_cause ? find_method(profile, sample->stack) : 0;
        if (method && add(&methods, method, sample) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(&methods.all, compare_counts);
    text_printf(out, GC_CAUSES_COMMENT "%" PRIu64 " %s: %.1f ms of pauses", cause->count,
                profile_string(profile, cause->name) + strlen(GC_CAUSES_LEAF), 1000 * clock_in_seconds(cause->pause));
    for (size_t i = 0; i < MIN(methods.all.count, MAX_METHODS); i++) {
        text_printf(out, "%s %" PRIu64 " by ", i == 0 ? "; triggered" : ",", methods.all.items[i].count);
        text_add_printable(out, profile_string(profile, methods.all.items[i].name));
    }
    return 0;
}

int gc_causes_add_comments(const struct profile *collections, struct profile *commented)
{
    AUTO(totals_done) struct totals causes = {0};
    ARRAY_FOREACH(sample, &collections->samples) {
        const uint32_t leaf = profile_leaf(collections, sample->stack)->name;
        if (string_after(profile_string(collections, leaf), GC_CAUSES_LEAF) && add(&causes, leaf, sample) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(&causes.all, compare_pauses);
    for (size_t i = 0; i < MIN(causes.all.count, MAX_CAUSES); i++) {
        AUTO_TEXT struct text line = {0};
        if (describe(collections, &causes.all.items[i], &line) < 0 ||
            profile_add_comment(commented, text_string(&line)) < 0)
            return -ENOMEM;
    }
    return 0;
}
