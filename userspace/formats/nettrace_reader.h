/* Reads the .nettrace files of dotnet-trace, in pieces of any size: its samples of threads, as elapsed time, and its
 * allocations and exceptions. A zeroed reader is ready. It must not move once it has been fed. */
#pragma once

#include "ipc/nettrace.h"
#include "userspace/profile/bundle.h"

#define NETTRACE_READER_MAX_SAMPLES 50000000U
#define NETTRACE_READER_MAX_METHODS 4000000U

struct traced_method {
    uint64_t start, module;
    uint32_t size;
    uint32_t type, name; /* strings */
    bool is_dynamic;
};

struct traced_sample {
    uint64_t time, amount;
    uint32_t thread;
    uint32_t stack;
    uint32_t leaf; /* a string, or 0 */
    enum event_kind kind;
    bool is_at_random; /* an allocation that was sampled as from .NET 10 on */
};

struct nettrace_reader {
    struct nettrace parser;
    struct string_table strings;
    struct stack_tree stacks; /* of indexes of `addresses` */
    ARRAY(uint64_t) addresses;
    struct hash_map index_by_address; /* + 1 */
    struct hash_map name_by_module;
    ARRAY(struct traced_method) methods;
    ARRAY(struct traced_sample) samples;
    bool has_sampled_allocations;
};

bool nettrace_reader_recognises(struct cursor start);
/* As nettrace_feed(). */
int nettrace_reader_feed(struct nettrace_reader *reader, struct cursor bytes);
/* Names the frames, by the methods that the end of a trace lists, and fills a zeroed `bundle`. */
int nettrace_reader_finish(struct nettrace_reader *reader, struct bundle *bundle);
void nettrace_reader_done(struct nettrace_reader *reader);
