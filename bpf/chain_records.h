/* What user space tells the chase of await chains, and what that gives back. docs/awaits.md explains the terms. */
#pragma once

#include <linux/types.h>

enum {
    CHAIN_MAX_LINKS = 128,
    CHAIN_MAX_HOPS = 1024,
    CHAIN_MAX_TYPES = 131072, /* of all processes */
    CHAIN_ROUTE_CHARACTERS = 200,
    CHAIN_TRACE_CHARACTERS = 32,
    CHAIN_SPAN_CHARACTERS = 16,
    CHAIN_FILTER_WORDS = 256,
    CHAIN_CONNECTIONS = 64,
    /* A pointer to a state machine is recognised if that lies this far into its box. */
    CHAIN_MIN_MACHINE_OFFSET = 64,
    CHAIN_MAX_MACHINE_OFFSET = 88,
};

#define CHAIN_LINK_IS_CODE ((__u64)1 << 63)

enum link_kind {
    LINK_NONE,
    LINK_TASK,
    LINK_BOX,        /* it holds the state machine of a suspended method */
    LINK_ASYNC_TASK, /* it holds the continuations of runtime-async methods */
    LINK_STEP,       /* it only leads on, as a delegate does */
    LINK_CALLBACK,   /* the same, for ContinueWith */
    LINK_LIST,
    LINK_CONNECTION, /* Kestrel's, or an HTTP/2 stream */
    LINK_ENDPOINT,
    LINK_ACTIVITY,
    LINK_LOCALS, /* the AsyncLocal values of an execution context */
    LINK_LOCALS_ARRAY,
};

enum box_flag {
    BOX_HAS_STATE = 1,     /* the machine is laid out as C# and Visual Basic do it */
    BOX_HOLDS_POINTER = 2, /* the machine is a class */
    BOX_IS_POOLED = 4,     /* `next` is that of a value task source */
    BOX_IS_ITERATOR = 8,   /* likewise, and counts from the machine */
    BOX_IS_REQUEST = 16,   /* of Kestrel's ProcessRequests */
};

/* The offsets of the fields that matter in the objects of one type. */
struct link_type {
    __u8 kind, flags;
    __u16 next;
    union {
        struct {
            __u16 machine;
            __u16 state, builder, connection; /* from the machine */
        } box;
        struct {
            __u16 continuations, action;
        } async_task;
        struct {
            __u16 count;
        } list;
        struct {
            __u16 method;
        } connection;
        struct {
            __u16 name;
        } endpoint;
        struct {
            __u16 trace, span;
        } activity;
        struct {
            __u16 count, stride;
        } locals;
    };
};

struct link_key {
    __u64 type, pid;
};

/* What holds for a whole process. Each offset is 0 until its type has been found. */
struct chased_process {
    __u64 heap_start, heap_size;
    __u64 moving_count; /* the address of a number that is 0 unless a collection may be moving objects */
    __u64 thread_type, string_type, feature_type;
    __u64 dispatcher_index;              /* the address of the number by which a thread's running dispatcher is found */
    __u16 thread_handle, thread_statics; /* in the native Thread */
    __u16 thread_native, thread_context, context_locals;
    __u16 task_next, task_flags, source_state, delegate_target;
    __u16 dispatcher_continuation, dispatcher_task;
    __u16 continuation_next, continuation_info, info_address;
    __u16 pattern_text, connection_self, connection_feature, feature_activity;
    __u16 wants_names;                    /* of endpoints, as some of its routes serve several */
    __u64 filter[CHAIN_FILTER_WORDS];     /* a bit is set for each type of box or connection */
    __u64 connections[CHAIN_CONNECTIONS]; /* those that the chase has met, which may have moved since */
};

/* What was found to be running on a thread. Captures hold these numbers. */
enum chain_root {
    ROOT_NONE,
    ROOT_BOX,        /* its word points to the machine */
    ROOT_TASK,       /* that runs a delegate; its word points to the thread's variable for the current task */
    ROOT_DISPATCHER, /* of runtime-async methods; its word is the address of its record, on the stack */
};

/* The ways to a request's connection. */
enum route_source {
    ROUTE_BY_CHAIN,
    ROUTE_BY_STACK,
    ROUTE_BY_ACTIVITY,
    ROUTE_SOURCE_COUNT,
};

struct route_record {
    __u16 method;
    __u16 pattern_length, name_length;
    __u16 pattern[CHAIN_ROUTE_CHARACTERS], name[CHAIN_ROUTE_CHARACTERS];
};

struct chain_record {
    __u64 root_word;        /* by which the frame that runs the root can be checked */
    __u64 stack_connection; /* the outermost one on the stack, up to the root */
    __u64 rival_slot;       /* the outermost place there that has another connection, or 0 */
    __u64 scanned_to;       /* the place there at which the scan has stopped */
    __u64 unknown_type;     /* at which the chain has ended, or 0 */
    __u32 link_count;
    __u8 root;
    __u8 is_cut;
    __u8 has_ids;
    __u8 was_heap_moving;                  /* so that the rest is empty */
    __u8 route_places[ROUTE_SOURCE_COUNT]; /* for each source, an index of `routes` + 1; or 0 */
    __u16 trace[CHAIN_TRACE_CHARACTERS], span[CHAIN_SPAN_CHARACTERS];
    struct route_record routes[ROUTE_SOURCE_COUNT];
    __u64 links[CHAIN_MAX_LINKS]; /* innermost first: types of boxes, and addresses of code with CHAIN_LINK_IS_CODE */
};

static inline __attribute__((always_inline)) __u32 chain_filter_bit(__u64 type)
{
    return (__u32)(type * 0x9e3779b97f4a7c15U >> 40) % (CHAIN_FILTER_WORDS * 64);
}
