/* Finds the socket on which a runtime takes diagnostics commands. Its usual name is made of things that a process can
 * change, such as its clock, its TMPDIR and its working folder, so what counts is which socket the process listens on.
 */
#pragma once

#include "userspace/process/live_process.h"

/* An O_PATH descriptor for the socket's file. On failure `why` is replaced by the cause, as a sentence about the
 * process. */
int diagnostics_socket_find(const struct live_process *process, struct text *why);
