/* Tells from a blocked thread's stack what it is waiting for. In .NET a sleep, a lock and an event are all one system
 * call, so the kernel's frames alone cannot tell. */
#pragma once

#include "symbolizer/frame.h"

enum wait_reason {
    WAIT_CPU,
    WAIT_LOCK,
    WAIT_SLEEP,
    WAIT_IO,
    WAIT_EVENT,
    WAIT_IDLE,
    WAIT_STOPPED,
    WAIT_GC,
    WAIT_OTHER,
    WAIT_REASON_COUNT,
};

/* A zeroed one is ready for use. */
struct wait_reasons {
    struct hash_map by_frames; /* reason + 1 */
    struct frame leaves[WAIT_REASON_COUNT];
};

/* Both lists of frames are leaf first. `thread_name` is NULL unless the stack is whole. */
enum wait_reason wait_reason_find(struct wait_reasons *reasons, struct frame *const *kernel, size_t kernel_depth,
                                  struct frame *const *user, size_t user_depth, const char *thread_name);
/* The frame `[wait] lock`, and so on. */
struct frame *wait_reason_frame(struct wait_reasons *reasons, enum wait_reason reason);
/* For when frames may be freed. */
void wait_reasons_done(struct wait_reasons *reasons);
