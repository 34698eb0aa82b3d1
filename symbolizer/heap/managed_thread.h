/* From the runtime's native Thread to the program's System.Threading.Thread, and its name. */
#pragma once

#include "base/hash_map.h"
#include "symbolizer/heap/types.h"

#define MANAGED_THREAD_MAX_NAME_CHARACTERS 128

/* What is the same for all threads of a process. Zeroed until it is known. */
struct thread_fields {
    uint64_t type;
    uint64_t core_library; /* the module of that type */
    uint32_t handle;       /* in the native Thread */
    uint32_t name, native;
};

/* Maps the id that each thread has in its own pid namespace to its native Thread. The list changes while it is read, so
 * some may be missing. */
void managed_thread_list(const struct clr_runtime *runtime, const struct target *target, struct hash_map *by_inner_id);
/* Learns them from one thread. False if that has no managed object, as the runtime's own threads do not. */
bool managed_thread_learn_fields(const struct type_reader *reader, uint64_t runtime_thread,
                                 struct thread_fields *ret_fields);
/* False if it has no name, or its object cannot be confirmed. */
bool managed_thread_add_name(const struct target *target, const struct thread_fields *fields, uint64_t runtime_thread,
                             struct text *out);
