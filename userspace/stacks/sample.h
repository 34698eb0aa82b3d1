/* A sample of any kind of event, on its way from a source or a capture to the aggregator. Whatever it points to is
 * valid only during the call that passes it on. */
#pragma once

#include <sys/types.h>

#include "base/cursor.h"
#include "bpf/chain_records.h"
#include "bpf/records.h"
#include "userspace/profile/event_kind.h"

/* In a sample's type, a word may follow this: `large` or `pinned`. */
#define SAMPLE_TYPE_NOTE '\x1f'

/* How a sample gives its stack. Captures hold these numbers. */
enum sample_form {
    SAMPLE_COPIED,   /* as a copy of the thread's registers and stack, which is yet to be unwound */
    SAMPLE_WALKED,   /* as return addresses, which the runtime has found */
    SAMPLE_REPEATED, /* not at all: the thread waits where its last sample found it */
    SAMPLE_LOST,     /* not at all: it stands for samples that never came, and has no thread */
    SAMPLE_PENDING,  /* as a chain alone, which no thread runs */
    SAMPLE_JOINED,   /* as two kept stacks, of a thread that waits for a lock and of the holder */
    SAMPLE_FORM_COUNT,
};

/* The request that a sample belongs to. Each is NULL if it is not known. */
struct sample_request {
    const char *endpoint; /* a method and a route pattern, such as `GET /orders/{id}` */
    const char *trace, *span;
};

/* A suspended method. */
struct chain_link {
    const char *machine; /* its state machine: the assembly, a newline, and the type */
    uint64_t address;    /* if that is NULL: where a runtime-async method will go on */
};

/* What the heap said at a sample, which is yet to be checked against its stack. */
struct sample_chain {
    enum chain_root root;
    uint64_t root_word, stack_connection, rival_slot, scanned_to;
    const struct chain_link *links; /* innermost first; a box that is the root is among them */
    size_t link_count;
    bool is_cut;
    bool was_heap_moving; /* so that nothing could be read; a capture does not keep this */
    const char *endpoints[ROUTE_SOURCE_COUNT], *trace, *span; /* each may be NULL */
};

struct sample {
    enum sample_form form;
    unsigned kinds; /* those that it counts for: a running thread is a sample of both CPU time and elapsed time */
    uint64_t time;
    pid_t pid, tid; /* as dnprof sees them; 0 if not known */
    const char *thread_name;
    uint64_t count;
    uint64_t amount; /* in the kind's unit. A kind that is sampled at a rate, or only counted, needs none */

    const struct sample_chain *chain; /* NULL unless awaits are followed */

    /* Of a copied sample. The record's own `stack` is not used, as a capture keeps the bytes elsewhere. */
    const struct sample_record *record;
    const uint8_t *stack_bytes;
    uint32_t kept_as; /* if it counts for no kind: the number under which its stack is kept for its process, from 1 */

    /* Of a joined sample: two such numbers. The holder's is 0 if that is unknown. */
    uint32_t waiter, holder;

    /* Of a walked sample. */
    pid_t inner_tid;         /* in the thread's own pid namespace. It is not in a capture */
    struct cursor addresses; /* leaf first */
    bool is_cut;             /* the runtime gave up before the thread's entry */
    /* Its leaf: the type of the object that it is about, the cause of a collection, or what a pending chain awaits. */
    const char *type;
};
