/* Recognises the processes that the runtime's dump writer, createdump, attaches to with ptrace. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether the process is set to write a dump if it crashes. */
bool crash_dumps_are_enabled(pid_t pid);
/* The process of which a newborn `child` is about to write a dump, or 0. */
pid_t crash_dumps_find_dumped(pid_t child);
