/* What a process is doing now: its threads, who waits for whom, its thread pool and its pending awaits. It is taken in
 * a session that has the kind `lock`, and owns all that it refers to. */
#pragma once

#include "symbolizer/heap/pool_queues.h"
#include "userspace/session/subject.h"

#define DUMP_NO_THREAD UINT32_MAX

enum dump_state {
    DUMP_RUNNING,
    DUMP_QUEUED,  /* for a CPU */
    DUMP_ON_LOCK, /* `lock`, a Monitor or a Lock */
    DUMP_BLOCKED, /* on anything else, in the middle of some work */
    DUMP_IDLE,    /* it waits for work, and has none of the application's code on its stack */
    DUMP_STATE_COUNT,
};

/* Text is held as ids of the strings of `stacks`. */
struct dump_thread {
    pid_t tid;
    uint32_t name, endpoint, trace;
    uint32_t reason; /* for its wait, such as "sleep" */
    enum dump_state state;
    uint32_t stack; /* a node of `stacks`; 0 if none could be copied */
    bool is_in_pool;

    /* If it waits for a lock. */
    bool has_timeout;
    uint32_t lock;     /* a number from 1, the same for all that wait for it; 0 if the holder is unknown */
    uint32_t holder;   /* an index of the threads, or DUMP_NO_THREAD */
    uint32_t deadlock; /* a number from 1, if it is one of the cycle */
};

struct dump_pool {
    size_t thread_count, by_state[DUMP_STATE_COUNT];
    struct pool_queues queues;
    struct text why_no_queues; /* empty if they were read */
};

/* The chains that are alike. */
struct dump_chains {
    uint32_t endpoint;
    uint32_t stack;   /* a node of `stacks`: the suspended methods */
    uint32_t awaited; /* by the innermost of them, such as "socket" */
    uint64_t count;
    uint64_t count_of_endpoint;
};

struct dump {
    pid_t pid;
    uint32_t service, runtime;
    struct profile stacks; /* only its strings, functions and tree are used */
    ARRAY(struct dump_thread) threads;
    uint32_t deadlock_count;
    struct dump_pool pool;
    /* By endpoint and then by stack, the most common first; those without an endpoint last. */
    ARRAY(struct dump_chains) pending;
    bool has_pending; /* if not, `gaps` says why */
    struct text gaps; /* lines that say what is missing, and why */
};

/* Fills a zeroed `dump`, which must be released after a failure too. `unwinder` is the session's. -ESRCH if the process
 * has ended. */
int dump_take(struct dump *dump, struct subject *subject, struct unwinder *unwinder);
void dump_done(struct dump *dump);
bool dump_has_app_code(const struct dump *dump, uint32_t stack);
/* The others follow by their holders. */
const struct dump_thread *dump_first_in_deadlock(const struct dump *dump, uint32_t number);
/* Such as "running". */
const char *dump_state_name(enum dump_state state);

static inline const char *dump_string(const struct dump *dump, uint32_t id)
{
    return profile_string(&dump->stacks, id);
}
