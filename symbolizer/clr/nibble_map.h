/* A code heap's record of where each method, or block of stubs, starts: four bits for every 32 bytes of the heap. */
#pragma once

#include "symbolizer/target.h"

struct nibble_map {
    uint64_t base;  /* the address for which the first nibble stands */
    uint64_t words; /* where the nibbles are */
};

/* A result other than 0 ends the visit. */
typedef int nibble_map_visitor_fn(void *context, uint64_t start);

/* The nearest start at or before `address`. -ENOENT if there is none, -EFAULT if the map cannot be read. */
int nibble_map_find_start(const struct target *target, struct nibble_map map, uint64_t address, uint64_t *ret_start);
/* The part of a map from about `address` on, for a visit. */
struct nibble_map nibble_map_from(struct nibble_map map, uint64_t address);
/* Visits the starts up to about `end`, lowest first. Gives what ended the visit, or 0. */
int nibble_map_visit(const struct target *target, struct nibble_map map, uint64_t end, nibble_map_visitor_fn *visit,
                     void *context);
