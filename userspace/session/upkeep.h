/* Keeps what a session holds in proportion to what is alive, and within its memory budget. Frames point into processes
 * and files, so the samples so far are named before anything is let go. */
#pragma once

#include "userspace/session/session.h"

/* For each step of the loop. Lets go of ended processes and unmapped files if they have piled up, and tries again what
 * has failed for lack of descriptors. It may free subjects. */
void upkeep_advance(struct session *session);
/* The same, however few there are, and with a new look at what each process has unmapped. */
int upkeep_end_window(struct session *session);
/* Lets go of the processes that cost most until the rest fit the budget. It frees no subject. */
void upkeep_limit_memory(struct session *session);
