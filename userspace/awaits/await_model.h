/* What is known of one process's async types. It keeps the BPF chase told of them, and turns what that finds into the
 * chain of a sample. */
#pragma once

#include "symbolizer/heap/heap_range.h"
#include "userspace/awaits/type_scan.h"
#include "userspace/kernel/sampler.h"
#include "userspace/stacks/sample.h"

struct await_model {
    const struct live_process *process;
    struct process_model *model;
    struct sampler *sampler; /* NULL if only user space chases */
    struct target target;
    struct heap_range_variables heap_variables;
    struct link_types types;
    struct type_scan scan;
    int scan_error;

    struct hash_map misses;       /* the methods and types that have brought a scan forward, which each does once */
    struct hash_map misses_to_go; /* until then, for a method whose box has been found */
    uint64_t next_scan, earliest_scan, scan_interval;
    size_t types_at_last_scan;
    bool has_samples; /* since the last scan */
    bool is_patient;

    struct sample_chain chain;
    struct chain_link links[CHAIN_MAX_LINKS];
    struct text endpoints[ROUTE_SOURCE_COUNT];
    char trace[CHAIN_TRACE_CHARACTERS + 1], span[CHAIN_SPAN_CHARACTERS + 1];
};

/* `process` and `model` must outlive it. `sampler` may be NULL. */
int await_model_new(const struct live_process *process, struct process_model *model, struct sampler *sampler,
                    struct await_model **ret_awaits);
/* Unless a sample misses a type, it then scans late and seldom, which spares short-lived programs any scan. */
void await_model_be_patient(struct await_model *awaits);
/* Takes back what the sampler has been told. The chains that it has given stay valid. */
void await_model_end(struct await_model *awaits);
void await_model_free(struct await_model *awaits);
DEFINE_AUTO(struct await_model *, await_model_free)
size_t await_model_bytes(const struct await_model *awaits);

/* Why its chains cannot be read, or NULL. */
const char *await_model_obstacle(const struct await_model *awaits);
/* Looks for types that are new, though not past the deadline. Gives whether there is more to look at. */
bool await_model_learn(struct await_model *awaits, uint64_t deadline);
/* For each step of a session. It learns when a miss or the time calls for that, within a small share of a core. It
 * pauses soon after `wanted_end`, as a look at the threads that comes late misplaces the time since the last. */
void await_model_advance(struct await_model *awaits, uint64_t wanted_end);
/* A sample was in a resumed method, whose box was found or not. `key` tells that method from others. */
void await_model_note_resumed(struct await_model *awaits, uint64_t key, bool has_box);
/* For what a chase has found at `time`. The result is valid until the next call; NULL if there is an obstacle. */
const struct sample_chain *await_model_read_chain(struct await_model *awaits, const struct chain_record *record,
                                                  uint64_t time);
