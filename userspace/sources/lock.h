/* What the source of waits for locks has for a command that wants one look at a process, and no profile. */
#pragma once

#include "userspace/sources/thread_look.h"

/* The process must be in a run that has this kind. */
struct thread_look *lock_source_look(const struct source_process *process);
