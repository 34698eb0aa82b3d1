/* Finds each body of code that a runtime has for the methods of some name: precompiled, and of every tier of the JIT.
 * It is run again and again, and then reads only what is new. Nothing that it reads of the target's memory goes into
 * the process's model, so a capture needs none of it. */
#pragma once

#include "symbolizer/process_model.h"

/* Code at which calls of a method begin. An on-stack replacement is none, nor is a thunk. */
struct found_body {
    uint64_t start;
    uint64_t absent_at; /* when the runtime was last known not to have it, or 0 */
    const struct frame_name *name;
    bool is_resumed; /* of a runtime-async method, which comes back here after an await */
};

struct method_seeker {
    bool (*is_wanted)(void *context, const struct frame_name *name);
    void (*take)(void *context, const struct found_body *body);
    void *context;
};

/* What a search has had to pass over. */
struct search_gaps {
    bool has_read_code_map;
    uint64_t nameless_count; /* of bodies */
};

struct method_search;

/* `model` must have CoreCLR. It and `target` must outlive the search. */
int method_search_new(struct process_model *model, const struct target *target, struct method_seeker seeker,
                      struct method_search **ret_search);
void method_search_free(struct method_search *search);

/* Gives whether precompiled code is left that it had no time for. With UINT64_MAX it skips nothing. */
bool method_search_run(struct method_search *search, uint64_t deadline);
/* Whether a wanted method is among the first of those that the runtime can free, which are never taken. */
bool method_search_wants_freeable(struct method_search *search);
struct search_gaps method_search_gaps(const struct method_search *search);
