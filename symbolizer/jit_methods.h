/* The JIT methods that samples have been in, as read from the runtime's memory.
 *
 * Dynamic and collectible methods are freed, and others take their addresses. Memory is read after the sample, so one
 * reading proves nothing. Such a method has a lease: the time between two readings that agreed. A sample outside the
 * lease is settled by the perf map if that can, and is `[dynamic]` if not. */
#pragma once

#include "symbolizer/clr/code_map.h"
#include "symbolizer/clr/method_body.h"
#include "symbolizer/listed_names.h"
#include "symbolizer/loaded_assemblies.h"

#define JIT_METHODS_MAX 2000000

struct jit_lease;

struct jit_method {
    struct frame frame;
    struct method_body body;
    struct jit_lease *lease; /* NULL for a method that is never freed */
    struct method_traits traits;
    bool has_tried_tree;   /* of inlined methods */
    struct kept_name name; /* none if memory gave none */
};

/* Set `assemblies` and `listed`, and leave the rest zero. */
struct jit_methods {
    struct loaded_assemblies *assemblies;
    struct listed_names *listed;
    ARRAY(struct jit_method *) methods;
    struct range_index index;
    struct hash_map lease_by_heap; /* the methods of a collectible assembly's heap all die together */
    struct arena storage;
    struct allowance allowance;
    struct frame unsettled_frame;
    struct frame_name scratch;
    size_t freeable_count;
    bool has_seen_reuse;
    uint64_t last_unsettled_time;
};

/* The newest method known at `address`, which may have been freed since. */
struct jit_method *jit_methods_find(const struct jit_methods *methods, uint64_t address);
/* Reads the method that `code` points to, unless it does not hold `address`. */
int jit_methods_read(struct jit_methods *methods, const struct clr_code *code, uint64_t address,
                     struct jit_method **ret_method);
/* Reads the methods that can be freed before any sample is in them, so that their leases cover the first one too. */
void jit_methods_read_ahead(struct jit_methods *methods, struct clr_code_map *code_map);
/* Whether the method was still there at some moment after `time`. Reads it again if that is not known yet. */
bool jit_methods_is_current(struct jit_methods *methods, struct jit_method *method, uint64_t time);
/* The frame of what ran at `address` at `time`, in code that can be freed. It is the method's own only if that is
 * proved. `method` may be NULL. */
struct frame *jit_methods_settle(struct jit_methods *methods, struct jit_method *method, uint64_t address,
                                 uint64_t time);
/* Leaves it empty, and ready for use again. */
void jit_methods_done(struct jit_methods *methods);
