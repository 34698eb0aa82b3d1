/* Tells which of the runtime's jobs a frame does. The runtime's files have no symbols, so its functions are found by
 * the text that they log, by who calls them, and in the tables through which managed code calls them. */
#pragma once

#include "symbolizer/native/native_image.h"

/* The name of a frame that stands for work begins so. */
#define WORK_PREFIX "[runtime] "

enum work {
    WORK_NONE,
    WORK_GC,
    WORK_BACKGROUND_GC,
    WORK_SUSPENSION, /* stopping the threads, or being stopped */
    WORK_ALLOCATION,
    WORK_JIT,
    WORK_TYPE_LOADING,
    WORK_EXCEPTION,
    WORK_LOCK,
    WORK_COUNT,
};

/* Searches a runtime's file, once. */
void work_find_functions(struct native_image *image);
/* What a frame shows by itself. `name` is the frame's. */
enum work work_of_frame(const struct frame *frame, const struct frame_name *name);
/* The work that a frame is a part of, given its own and that of its caller. */
enum work work_under(enum work of_caller, enum work own, bool is_managed, const char *name);
/* Whether it is native code of the runtime, its JIT compiler included. */
bool work_is_in_runtime(const struct frame *frame);
/* Such as `[runtime] GC`. */
const char *work_name(enum work work);
