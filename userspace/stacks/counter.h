/* From samples to a profile: unwinds them, counts their stacks, and keeps the counts of the summary. Live sampling and
 * the replay of a capture both go through it. Set `event`, `hz` and the kernel's namer, and leave the rest zero. */
#pragma once

#include "bpf/records.h"
#include "symbolizer/process_walk.h"
#include "userspace/sources/allocations.h"
#include "userspace/stacks/tally.h"
#include "userspace/stacks/wait_reason.h"

#define COUNTER_NO_SUBJECT UINT32_MAX

struct sample_counts {
    uint64_t taken, lost, truncated, inexact;
    uint64_t missing_bytes; /* an estimate, for lost allocation events */
};

/* Appends the name of the kernel function at an address, or nothing. */
typedef void kernel_namer_fn(void *context, uint64_t address, struct text *out);

struct counter {
    enum event_kind event;
    unsigned hz;
    kernel_namer_fn *name_kernel;
    void *kernel_context;

    struct sample_counts counts;
    struct sample_counts collected; /* the counts at the last counter_collect() */
    struct tally tally;
    struct profile profile; /* what has been named but not collected */
    struct walk walk;
    struct frame_set kernel_frames, type_frames;
    struct wait_reasons waits;
    struct hash_map entry_by_thread; /* of its last wait; + 1 */
};

/* `model` is NULL for a process that was gone before it could be opened. `stack_bytes` are the record's, wherever they
 * lie. */
void counter_add_sample(struct counter *counter, uint32_t subject, struct process_model *model,
                        const struct sample_record *sample, const uint8_t *stack_bytes);
/* Repeat records, for threads that have not run since their last waits were added. Gives their number. */
uint32_t counter_repeat_waits(struct counter *counter, struct cursor repeats);
void counter_add_allocation(struct counter *counter, uint32_t subject, struct process_model *model,
                            const struct allocation *allocation);
/* Names what has been counted. Nothing refers to the processes afterwards, and no wait can be repeated. */
int counter_name(struct counter *counter, tally_labels_fn *find_labels, void *context);
/* Notes from when to when a process was sampled, by the monotonic clock. */
void counter_note_process(struct counter *counter, uint32_t pid, uint64_t start, uint64_t end);
/* Moves what has been named to a zeroed `profile`, with its quality. The caller sets its times. */
void counter_collect(struct counter *counter, struct profile *profile);
/* Gives `profile` the comment `0 lost, 0 truncated, ...`, and appends it to `out`. */
void counter_add_quality(const struct counter *counter, struct profile *profile, struct text *out);
/* The processes' models must still exist. */
void counter_done(struct counter *counter);
