/* Which services a store has, and when. A zeroed inventory is empty. */
#pragma once

#include <stdio.h>

#include "userspace/store/reading.h"

struct inventory_service {
    const char *name;
    uint64_t first, last;
    uint64_t samples, nanoseconds;
    uint32_t pid_count, last_pid;
};

struct inventory {
    struct string_table names;
    ARRAY(struct inventory_service) services; /* by the id of the name - 1 */
    struct hash_map seen_pids;
};

/* Adds all the windows that are left to read. */
int inventory_add(struct inventory *inventory, struct reading *reading);
/* After either of these, nothing more may be added. The busiest service comes first. */
void inventory_print(struct inventory *inventory, FILE *out);
void inventory_add_names(struct inventory *inventory, struct text *out);
void inventory_done(struct inventory *inventory);
