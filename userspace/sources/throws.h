/* Gives exceptions their requests. The runtime's event has a throw's type, but comes after the request has moved on. A
 * breakpoint on the runtime's dispatcher samples the thread at the throw, with its request, but not the type. So both
 * are held until they can be paired: an event belongs to the last hit of its thread before it. */
#pragma once

#include "userspace/sources/source.h"

/* The method that each throw calls before its event is sent, from .NET 9 on. */
#define THROWS_DISPATCHER "^System\\.Runtime\\.EH\\.DispatchEx$"

/* A sample, as a capture would have it. */
struct held_sample {
    uint64_t time;
    pid_t tid, inner_tid;
    struct text bytes;
};

/* Of one process. A zeroed one is empty. */
struct throws {
    ARRAY(struct held_sample) hits, events;
    size_t held_bytes;
    uint64_t unpaired_count; /* of events */
};

/* `sample` is a hit or an event. Past a limit of memory a hit is dropped, and an event is emitted as it is. */
void throws_hold(struct throws *throws, const struct source_process *process, const struct sample *sample);
/* Emits the events. Every hit before the last of them must have been held. */
void throws_emit(struct throws *throws, const struct source_process *process);
void throws_done(struct throws *throws);
