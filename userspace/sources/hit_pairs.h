/* Gives an event of the runtime the stack that a breakpoint has copied a moment before it was sent. The event has the
 * type, and the hit what the runtime does not report: the request, or all frames. They come by different ways, so both
 * are held until they can be paired: an event belongs to the last hit of its thread before it. */
#pragma once

#include "userspace/sources/source.h"

/* A sample, as a capture would have it. */
struct held_sample {
    uint64_t time;
    pid_t tid, inner_tid;
    struct text bytes;
};

/* Of one process. A zeroed one is empty. */
struct hit_pairs {
    ARRAY(struct held_sample) hits, events;
    size_t held_bytes;
    uint64_t unpaired_count; /* of events that lack something for that */
};

/* `sample` is a hit or an event. Past a limit of memory a hit is dropped, and an event is emitted as it is. */
void hit_pairs_hold(struct hit_pairs *pairs, const struct source_process *process, const struct sample *sample);
/* Emits the events. Every hit before the last of them must have been held. */
void hit_pairs_emit(struct hit_pairs *pairs, const struct source_process *process);
void hit_pairs_done(struct hit_pairs *pairs);
