/* What dnprof must be allowed to do, and giving up the rest. */
#pragma once

#include "base/text.h"

/* Fails if a capability is missing. Also makes the process non-dumpable, as it will hold stack memory. */
int privileges_check(struct text *why);
/* Keeps only what is needed once the BPF program is attached. */
void privileges_drop(bool sends_signals, bool iterates_threads);
