/* The whole names of a process's managed threads, of which the kernel keeps only the first 15 bytes.
 *
 * A name is read some time after a sample, and may have changed in between. So it is used only if it starts with what
 * the kernel had at the sample, and was the same at the reading before. */
#pragma once

#include "symbolizer/heap/managed_thread.h"
#include "userspace/process/live_heap.h"

#define THREAD_NAMES_MAX_THREADS 8192 /* then all are forgotten */

/* Set the first two, and leave the rest zero. */
struct thread_names {
    const struct live_process *process;
    const struct process_model *model;
    struct thread_fields fields;
    struct hash_map by_tid;
    struct hash_map thread_by_inner_id;
    uint64_t next_listing;
};

/* The runtime's Thread, for a sample that has only the thread's id in its own pid namespace. 0 if it is not found, or
 * that name needs no completion. */
uint64_t thread_names_find_thread(struct thread_names *names, pid_t tid, pid_t inner_tid, const char *kernel_name);
/* The name that a thread had at `time`, when the kernel had `kernel_name`; or else that. Valid until the next call. */
const char *thread_names_complete(struct thread_names *names, pid_t tid, uint64_t runtime_thread, uint64_t time,
                                  const char *kernel_name);
void thread_names_done(struct thread_names *names);
