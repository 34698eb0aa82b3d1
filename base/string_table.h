/* Gives each distinct string a small number. Number 0 is the empty string. A zeroed table is ready for use. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/hash_map.h"

struct string_table {
    struct arena storage;
    struct hash_map id_by_hash;
    ARRAY(const char *) strings; /* by id - 1 */
};

int string_table_intern(struct string_table *table, const char *string, uint32_t *ret_id);
/* The same, but -ENOSPC for a new string once the table has that many. */
int string_table_intern_up_to(struct string_table *table, const char *string, size_t max_count, uint32_t *ret_id);
void string_table_done(struct string_table *table);

static inline const char *string_table_get(const struct string_table *table, uint32_t id)
{
    return id ? table->strings.items[id - 1] : "";
}
