/* Counts equal stacks, for every kind of event at once, and makes profiles of them. Frames are named only then, once
 * each, which is what keeps a sample cheap. It numbers frames in their `mark`, so they must be in no other aggregator.
 * Set `options`, and leave the rest zero. */
#pragma once

#include "userspace/profile/bundle.h"
#include "userspace/stacks/unwinder.h"

#define AGGREGATOR_NO_PROCESS UINT32_MAX
#define AGGREGATOR_MAX_MOMENTS 2000000
#define AGGREGATOR_MAX_PROCESS_LABELS 32
/* Distinct values between two calls of aggregator_collect(). A sample with a further one gets no such label. */
#define AGGREGATOR_MAX_ENDPOINTS 10000
#define AGGREGATOR_MAX_PROCESS_ENDPOINTS 1000 /* so that no process can use up the others' */
#define AGGREGATOR_MAX_TRACES 100000          /* and as many spans */

struct aggregator_options {
    unsigned kinds;
    unsigned hz;
    bool keeps_tids;
    bool keeps_times;     /* until a kind has had AGGREGATOR_MAX_MOMENTS samples; it then has no times at all */
    uint64_t wall_offset; /* from the time of a sample to that since 1970 */
    bool keeps_traces;    /* and spans */
};

struct sample_counts {
    uint64_t taken, lost, truncated, inexact;
    uint64_t chained, misfits, without_endpoint, without_trace; /* as in struct quality */
    uint64_t missing_amount; /* an estimate of what the lost ones stood for, unless they are sampled at a rate */
};

/* The process, the thread and the request that samples came from. */
struct origin {
    uint32_t process, thread_name;
    pid_t tid;
    uint32_t endpoint, trace, span; /* each an id in its own table, or 0 */
};

/* What is counted of a sample beside its stack. */
struct sample_traits {
    bool is_inexact, has_chain, lacks_chain, lost_endpoint, lost_trace;
};

/* The samples of one origin and one stack. */
struct aggregate {
    uint32_t origin, node;
    uint64_t count, amount, inexact_count;
    bool is_truncated;
    struct sample_traits last; /* of its last sample, for the repeats of that */
};

/* What has been counted of one kind. */
struct kind_aggregates {
    struct stack_tree tree; /* of marks */
    ARRAY(struct aggregate) aggregates;
    struct hash_map index_by_key;         /* by origin and node; + 1 */
    struct hash_map last_wait_by_tid;     /* an index + 1 */
    ARRAY(struct profile_moment) moments; /* whose `sample` is an index of `aggregates` */
};

struct aggregator {
    struct aggregator_options options;
    struct sample_counts counts[SAMPLED_EVENT_KIND_COUNT];
    struct sample_counts collected[SAMPLED_EVENT_KIND_COUNT]; /* the counts at the last aggregator_collect() */
    unsigned kinds_without_times;

    ARRAY(struct frame *) frames; /* by mark - 1 */
    struct string_table thread_names;
    struct string_table endpoints, traces, spans; /* these last until aggregator_collect() */
    struct hash_map endpoint_count_by_process;    /* of those that it was the first to have */
    ARRAY(struct origin) origins;
    struct hash_map origin_by_hash; /* + 1 */
    struct kind_aggregates unnamed[SAMPLED_EVENT_KIND_COUNT];
    struct frame truncated_frame, cut_frames[CUT_COUNT];
    struct bundle named;
};

/* Lists the labels of a process, and gives their number. */
typedef size_t aggregator_labels_fn(void *context, uint32_t process,
                                    struct label labels[AGGREGATOR_MAX_PROCESS_LABELS]);

/* `process` is any number by which the caller knows it. `stack` is what unwinder_run() gave. A sample that cannot be
 * counted is counted as lost. */
void aggregator_add(struct aggregator *aggregator, uint32_t process, const struct sample *sample,
                    const struct stack *stack);
/* Names the frames of what has been counted. Nothing refers to a frame or to a process's number afterwards, and no
 * earlier sample can be repeated. */
int aggregator_name(struct aggregator *aggregator, aggregator_labels_fn *list_labels, void *context);
/* Notes from when to when a process was sampled, in nanoseconds since 1970. */
void aggregator_note_process(struct aggregator *aggregator, pid_t pid, uint64_t start, uint64_t end);
/* Gives the profile of that kind an empty sample with a process's labels, and notes a time without its events. */
void aggregator_note_watching(struct aggregator *aggregator, enum event_kind kind, const struct label *labels,
                              size_t count, uint64_t unwatched);
/* Moves what has been named to a zeroed `bundle`. Each profile gets those times, and the quality of its samples. */
void aggregator_collect(struct aggregator *aggregator, uint64_t start, uint64_t end, struct bundle *bundle);
/* The counts of all kinds together. */
struct sample_counts aggregator_total(const struct aggregator *aggregator);
/* The frames must still exist. */
void aggregator_done(struct aggregator *aggregator);
