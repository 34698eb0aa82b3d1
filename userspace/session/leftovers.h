/* Cleans up after runs that were killed, in the processes that this run has not taken over from them. */
#pragma once

#include "userspace/session/roster.h"

void leftovers_clean(struct roster *roster);
