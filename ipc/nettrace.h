/* Parses a runtime's event stream (nettrace 4 and 5), in pieces of any size. Only the events of the runtime's
 * own providers are passed on. */
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "base/hash_map.h"
#include "base/text.h"

#define NETTRACE_MAX_BLOCK_BYTES (16 * MIB)
#define NETTRACE_MAX_STACK_BYTES (256 * MIB)
#define NETTRACE_MAX_IDS 1000000U

enum nettrace_provider {
    NETTRACE_FOREIGN,
    NETTRACE_RUNTIME,
    NETTRACE_RUNDOWN, /* which lists methods and modules at the end */
    NETTRACE_SAMPLER,
};

struct nettrace_event {
    uint32_t id;
    uint64_t thread;     /* in the target's own pid namespace */
    uint64_t time;       /* in nanoseconds of its CLOCK_MONOTONIC */
    struct cursor stack; /* addresses, leaf first */
    struct cursor payload;
    enum nettrace_provider provider;
};

/* What the stream's start says. Times are in nanoseconds. */
struct nettrace_session {
    uint64_t start;      /* since 1970 */
    uint64_t first_time; /* the same moment, on the clock of the events */
    uint64_t sample_period;
    uint64_t ticks_per_second;
    uint32_t pid;
};

/* A negative errno ends the parse. */
typedef int nettrace_handler_fn(void *context, const struct nettrace_event *event);

typedef void nettrace_loss_fn(void *context, uint64_t count);

/* Set `handle`, `context` and perhaps `note_loss`, and leave the rest zero. */
struct nettrace {
    nettrace_handler_fn *handle;        /* gets the events of NETTRACE_RUNTIME */
    nettrace_handler_fn *handle_others; /* may be NULL */
    void *context;
    nettrace_loss_fn *note_loss; /* hears of events that the runtime has dropped */
    bool has_ended;              /* with the mark that closes a whole stream */
    uint64_t lost_events;
    struct nettrace_session session;

    bool has_header;
    uint64_t offset; /* of `pending` in the stream */
    struct text pending;
    struct hash_map kinds;     /* by metadata id */
    struct hash_map sequences; /* the last number of each thread, + 1 */
    struct hash_map stacks;    /* by id: where in `stack_bytes`, + 1 */
    struct text stack_bytes;
};

/* -EBADMSG if the stream is malformed, -ENOTSUP for another version, -EFBIG past the limits. */
int nettrace_feed(struct nettrace *parser, struct cursor bytes);
void nettrace_done(struct nettrace *parser);

/* Passes a NUL-ended UTF-16 string of a payload, and appends it to `out` unless that is NULL. */
void nettrace_read_string(struct cursor *in, struct text *out);
