/* What `profile` needs to know of the source of calls. */
#pragma once

#include "userspace/sources/source.h"

/* Whether any code has had a breakpoint. If not, an empty profile does not mean that there were no calls. */
bool calls_source_has_counted(const struct source_run *run);
