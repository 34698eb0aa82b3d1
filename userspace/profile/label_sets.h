/* The distinct sets of labels that the samples of a profile have. A sample holds only the number of its set. A zeroed
 * table is empty. */
#pragma once

#include "base/string_table.h"
#include "userspace/profile/label.h"

/* A label whose texts are ids in the profile's string table. */
struct stored_label {
    uint32_t name, value;
    uint32_t is_number; /* pprof tells numbers from text; the value then holds the decimal digits */
    uint32_t unit;      /* of a number, or 0 */
};

struct label_set {
    const struct stored_label *labels; /* dnprof's own first, then the others by name; a name may be repeated */
    size_t count;
};

struct label_sets {
    ARRAY(struct label_set) sets;
    struct arena storage;
    struct hash_map id_by_hash; /* + 1 */
};

/* Gives the id that an equal set already has, or a new one. It sorts `labels`. */
int label_sets_add(struct label_sets *table, const struct string_table *strings, struct stored_label *labels,
                   size_t count, uint32_t *ret_id);
void label_sets_done(struct label_sets *table);
