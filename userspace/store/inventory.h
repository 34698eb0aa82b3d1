/* Which processes and services a store has, and when. A zeroed inventory is empty. */
#pragma once

#include <stdio.h>

#include "userspace/store/catalog.h"

struct inventory_totals {
    uint64_t first, last;
    uint64_t samples, amount;
};

struct inventory_process {
    struct inventory_totals totals;
    uint32_t labels; /* its latest */
};

struct inventory_service {
    struct inventory_totals totals;
    const char *name;
    uint32_t pid_count, last_pid;
};

struct inventory {
    struct profile labels; /* it has only their sets */
    ARRAY(struct inventory_process) processes;
    struct hash_map process_by_identity; /* + 1 */
    struct string_table names;
    ARRAY(struct inventory_service) services; /* by the id of the name - 1 */
    struct hash_map seen_pids;
};

/* Give them in the order of their windows. `is_new` is as presence_is_new() says. */
int inventory_add(struct inventory *inventory, const struct label *labels, size_t count,
                  const struct presence *presence, bool is_new);
/* After any of these, nothing more may be added. The busiest service comes first. */
void inventory_print_services(struct inventory *inventory, enum event_kind kind, FILE *out);
void inventory_add_names(struct inventory *inventory, struct text *out);
/* In the order in which they came. Of more than `max_count`, it prints those that were there last. */
void inventory_print_processes(struct inventory *inventory, enum event_kind kind, size_t max_count, FILE *out);
void inventory_done(struct inventory *inventory);
