#include "userspace/profile/label_sets.h"

#include <string.h>

static bool comes_before(const char *name, const char *other)
{
    const size_t rank = label_rank(name);
    const size_t other_rank = label_rank(other);
    return rank != other_rank ? rank < other_rank : strcmp(name, other) < 0;
}

/* By insertion: there are few, most come sorted, and the values of a repeated name keep their order. */
static void sort_labels(const struct string_table *strings, struct stored_label *labels, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const struct stored_label label = labels[i];
        const char *name = string_table_get(strings, label.name);
        size_t place = i;
        for (; place > 0 && comes_before(name, string_table_get(strings, labels[place - 1].name)); place--)
            labels[place] = labels[place - 1];
        labels[place] = label;
    }
}

int label_sets_add(struct label_sets *table, const struct string_table *strings, struct stored_label *labels,
                   size_t count, uint32_t *ret_id)
{
    sort_labels(strings, labels, count);
    const size_t size = count * sizeof(*labels);
    uint64_t key = hash_bytes(labels, size, 0); /* sets with one hash take consecutive keys */
    for (uint64_t found; (found = hash_map_number(&table->id_by_hash, key)); key++) {
        const struct label_set *set = &table->sets.items[found - 1];
        if (set->count == count && memcmp(set->labels, labels, size) == 0) {
            *ret_id = (uint32_t)found - 1;
            return 0;
        }
    }
    const struct label_set set = {arena_copy(&table->storage, labels, size), count};
    if (!set.labels || ARRAY_PUSH(&table->sets, set) < 0)
        return -ENOMEM;
    *ret_id = (uint32_t)table->sets.count - 1;
    return hash_map_set_number(&table->id_by_hash, key, table->sets.count);
}

void label_sets_done(struct label_sets *table)
{
    ARRAY_DONE(&table->sets);
    arena_done(&table->storage);
    hash_map_done(&table->id_by_hash);
}
