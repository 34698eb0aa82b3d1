/* The informational version of a process's entry assembly. It is read from the file that the process has mapped, as
 * after a deployment the one at that path is already the next release. */
#pragma once

#include "symbolizer/module.h"
#include "userspace/process/live_process.h"

/* `name` is the assembly's, and `runtime` the module of CoreCLR. Gives whether the assembly was found; it may have no
 * version. */
bool entry_version_add(const struct live_process *process, const struct module *runtime, const char *name,
                       struct text *out);
