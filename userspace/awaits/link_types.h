/* The types of one process that await chains are made of, each reduced to the few offsets that bpf/chase.h needs. Types
 * and fields are recognised by their names. Set `reader`, and leave the rest zero. */
#pragma once

#include "bpf/chain_records.h"
#include "symbolizer/heap/types.h"

#define LINK_TYPES_MAX 32768
#define LINK_TYPES_MAX_AWAITERS 8

struct known_link {
    struct link_type type;
    /* Of a box. */
    const char *machine;                        /* its assembly, a newline, and its type */
    uint16_t awaiters[LINK_TYPES_MAX_AWAITERS]; /* from the machine; each starts with what is awaited, if anything */
    uint8_t awaiter_count;
    bool may_yield; /* it has an awaiter for Task.Yield() */

    bool is_collectible;
    uint64_t read_at;
};

struct link_types {
    struct type_reader reader;
    struct chased_process process;
    struct hash_map by_address; /* each struct known_link */
    ARRAY(uint64_t) changed;    /* the addresses of types that are new or have gone, until someone clears it */
    bool has_process_changed;   /* likewise */
    bool has_collectible;
    uint64_t lowest_box, highest_box; /* of the types that the process's filter has */

    struct hash_map role_by_definition, role_by_parent, is_wanted_module;
    struct arena storage;
    struct allowance allowance;
};

/* Whether a type that has only been decoded, and may be none, is worth link_types_learn(). It is quick. */
bool link_types_want(struct link_types *types, const struct managed_type *candidate);
/* False if no type is at that address, or it cannot be read yet. One that is of no use counts as read. */
bool link_types_learn(struct link_types *types, uint64_t address, uint64_t now);
/* Whether what is known of a type held at `time`. One that may have been unloaded is read again. */
bool link_types_confirm(struct link_types *types, uint64_t address, uint64_t time, uint64_t now);
void link_types_done(struct link_types *types);

/* NULL for a type that is not known, or of no use. */
static inline const struct known_link *link_types_find(const struct link_types *types, uint64_t address)
{
    const struct known_link *known = hash_map_pointer(&types->by_address, address);
    return known && known->type.kind != LINK_NONE ? known : NULL;
}
