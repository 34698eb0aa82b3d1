/* Puts the threads of a dump into groups, for both of its formats. */
#pragma once

#include "userspace/session/dump.h"

struct thread_group {
    const struct dump_thread *first;
    ARRAY(const struct dump_thread *) threads;
};

/* The largest group is first, but all that are idle come last. */
struct thread_groups {
    ARRAY(struct thread_group) groups;
};

/* Equal for the threads of one group; 0 for a thread that is in none. */
typedef uint64_t thread_key_fn(const void *context, const struct dump_thread *thread);

/* Fills a zeroed `groups`, which must be released after a failure too. */
int thread_groups_init(struct thread_groups *groups, const struct dump *dump, thread_key_fn *find_key,
                       const void *context);
void thread_groups_done(struct thread_groups *groups);
/* A key for threads that have that stack, and are alike in their state and their endpoint. */
uint64_t thread_groups_key(const struct dump_thread *thread, uint32_t stack);
/* The innermost method of the application on a stack, or else the frame that says most. */
const char *dump_place(const struct dump *dump, uint32_t stack);
