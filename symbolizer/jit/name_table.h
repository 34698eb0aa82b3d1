/* Which name held at an address at a time. Freed code gives its address to new code, and neither a perf map nor a
 * jitdump records the freeing, so an entry holds until a later one covers the address. A zeroed table is empty. */
#pragma once

#include "base/allowance.h"
#include "base/arena.h"
#include "base/range_index.h"

#define NAME_TABLE_MAX_BYTES ((size_t)256 << 20)
#define NAME_MAX_BYTES ((size_t)4096) /* a longer name is cut */

struct name_entry {
    uint64_t start;
    uint32_t size;
    uint64_t born_after, born_by; /* the code first ran between these times */
    const char *text;
};

struct name_table {
    ARRAY(struct name_entry) entries; /* oldest first */
    struct range_index index;
    struct arena texts;
    struct allowance allowance;
    uint64_t complete_since; /* code that was freed before then may have no entry */
    bool has_forgotten;      /* so any code may have had an owner before that has no entry */
};

struct name_owner {
    const struct name_entry *entry; /* NULL if there is none, or if it could be either of two */
    bool is_superseded;             /* a later entry covers the address, so the file was still being written */
};

/* `entry->text` need not be NUL-ended. -EFBIG past NAME_TABLE_MAX_BYTES, -ENOSPC past the allowance. */
int name_table_add(struct name_table *table, const struct name_entry *entry, size_t text_length);
/* Entries stay valid until the next one is added. */
struct name_owner name_table_owner(const struct name_table *table, uint64_t address, uint64_t time);
const struct name_entry *name_table_newest(const struct name_table *table, uint64_t address);
/* Drops the entries whose start a later entry covers, and those for which `is_kept`, which may be NULL, is false. */
int name_table_forget(struct name_table *table, bool (*is_kept)(const struct name_entry *entry));
size_t name_table_bytes(const struct name_table *table);
void name_table_done(struct name_table *table);
