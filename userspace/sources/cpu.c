/* CPU time: the threads that the kernel's timers find on a CPU. */
#include "userspace/sources/source.h"

const struct source cpu_source = {.noun = "samples", .activities = ACTIVITY_BIT(THREAD_RUNNING)};
