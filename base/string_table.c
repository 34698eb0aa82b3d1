#include "base/string_table.h"

#include <string.h>

int string_table_intern(struct string_table *table, const char *string, uint32_t *ret_id)
{
    return string_table_intern_up_to(table, string, UINT32_MAX, ret_id);
}

int string_table_intern_up_to(struct string_table *table, const char *string, size_t max_count, uint32_t *ret_id)
{
    const size_t length = strlen(string);
    if (length == 0) {
        *ret_id = 0;
        return 0;
    }

    /* Strings with one hash take consecutive keys. */
    uint64_t key = hash_bytes(string, length, 0);
    for (uint32_t id; (id = (uint32_t)hash_map_number(&table->id_by_hash, key)); key++) {
        if (strcmp(string_table_get(table, id), string) == 0) {
            *ret_id = id;
            return 0;
        }
    }

    if (table->strings.count >= max_count)
        return -ENOSPC;
    const char *copy = arena_copy(&table->storage, string, length);
    if (!copy || ARRAY_PUSH(&table->strings, copy) < 0 ||
        hash_map_set_number(&table->id_by_hash, key, table->strings.count) < 0)
        return -ENOMEM;
    *ret_id = (uint32_t)table->strings.count;
    return 0;
}

void string_table_done(struct string_table *table)
{
    arena_done(&table->storage);
    hash_map_done(&table->id_by_hash);
    ARRAY_DONE(&table->strings);
}
