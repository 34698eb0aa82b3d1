/* The objects, references and roots that the runtime reports as it walks its heap. A zeroed dump is empty. */
#pragma once

#include "base/string_table.h"
#include "ipc/nettrace.h"

#define HEAP_MAX_OBJECTS 1000000000U
#define HEAP_MAX_TYPES (1U << 24)
#define HEAP_STATIC_ROOT "static " /* before the name of the field */

struct heap_object {
    uint64_t address;
    uint64_t size : 40;
    uint64_t type : 24; /* an index of `type_names` */
    uint64_t edges_end; /* its references are those from the end of the last object's to here */
};

struct heap_root {
    uint64_t address;
    uint64_t slot; /* the address of a static field; 0 for any other root */
    uint32_t name;
};

/* A ConditionalWeakTable keeps a value alive for as long as its key. */
struct heap_dependency {
    uint64_t key, value;
};

struct heap_dump {
    ARRAY(struct heap_object) objects;
    ARRAY(uint64_t) edges; /* addresses */
    ARRAY(struct heap_root) roots;
    ARRAY(struct heap_dependency) dependencies;
    ARRAY(uint32_t) type_names; /* in the runtime's notation; 0 if it was never told */
    struct hash_map type_by_id; /* index + 1 */
    struct string_table names;
    uint64_t heap_start, heap_end; /* the collector's range, if the dump's owner knows it */
    uint64_t object_batches;
    bool is_repeating; /* a second walk has begun, and is left out */
};

/* Passes over the events that are no part of a walk. -EBADMSG for a damaged one, -EFBIG past the limits. */
int heap_dump_add(struct heap_dump *dump, const struct nettrace_event *event);
/* Whether the references are as many as the objects say. */
bool heap_dump_is_consistent(const struct heap_dump *dump);
void heap_dump_done(struct heap_dump *dump);
