/* A look at one process's threads, which stops none of them: their stacks, which of them wait for a lock, and who holds
 * it.
 *
 * A first pass copies the stacks that have changed. Then the owner of each wanted lock is read, and a second pass tells
 * which threads have run meanwhile. An owner that has not run held the lock with the stack that was copied. One that is
 * on a CPU is probed: its stack is copied in an interrupt, if the lock names it at that instant. Either counts only for
 * the waiters that have not run. */
#pragma once

#include "userspace/sources/lock_waits.h"
#include "userspace/sources/source.h"

#define LOOK_MAX_THREADS 16384
#define LOOK_MAX_LOCKS 1024
#define LOOK_MAX_PROBES 16 /* of holders, in one look */

/* Where a stack is among the kept ones. */
struct look_copy {
    uint32_t number;
    uint64_t time; /* 0 if there is none */
};

struct looked_thread {
    struct thread_report report; /* of the first pass. A `tid` of 0 marks a free place */
    uint32_t last_look;          /* that has found it */
    bool is_still;               /* it has not run from its copy to the second pass */

    /* Of its latest copy. */
    struct look_copy copy;
    struct look_stamp stamp;
    uint64_t runtime_thread;
    uint32_t id_in_runtime;
    bool was_heap_moving; /* so that it lacks its awaiting callers and its request */
    struct lock_wait wait;

    /* The results of the latest look. */
    bool is_waiting;
    bool finds_lock_free;           /* it has been left, and the waiter that was woken has not taken it yet */
    const struct looked_lock *lock; /* NULL unless it waits, and the holder is confirmed */
};

struct looked_lock {
    uint64_t address;
    bool is_free;
    uint32_t holder;       /* an index of the threads + 1, or 0 */
    uint64_t probed_at;    /* 0 if it was not */
    struct look_copy copy; /* of the holder's stack while it held the lock */
};

struct thread_look {
    struct source_process *process;
    int fd;
    struct lock_waits waits;
    ARRAY(struct looked_thread) threads;
    struct hash_map index_by_tid; /* + 1 */
    size_t thread_count, first_free;
    ARRAY(struct looked_lock) locks;
    uint32_t number;
    uint64_t started_at;
    bool has_too_many_threads;
    bool has_met_moving_lock; /* in the latest look, so that its holder is unknown */
};

/* `look` must be zeroed, and released after a failure too. */
int thread_look_init(struct thread_look *look, struct source_process *process);
/* Later looks find nothing. */
void thread_look_close(struct thread_look *look);
void thread_look_done(struct thread_look *look);

/* With `wants_running`, it copies the stacks of all threads that are on a CPU too. */
void thread_look_run(struct thread_look *look, bool wants_running);
/* For each record in the ring that a look at this process has asked for. */
void thread_look_take(struct thread_look *look, struct sample *sample);
/* Whether the thread's copy is of the latest look, or the thread had not run since. */
bool thread_look_is_current(const struct thread_look *look, const struct looked_thread *thread);
/* NULL if there is none, or it has been forgotten. */
const struct kept_stack *thread_look_stack(const struct thread_look *look, struct look_copy copy);
/* Appends a line for each reason that waits or holders are missing. */
void thread_look_describe_gaps(const struct thread_look *look, struct text *lines);
