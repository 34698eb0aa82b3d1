/* The signals that ask dnprof to end. They must not end it before it has cleaned up in the targets. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Gives the set. Under nohup, SIGHUP stays ignored unless it is wanted. */
sigset_t signals_block(bool wants_hang_up);
/* Blocks them, and gives a signalfd for them, or -1. */
int signals_catch(bool wants_hang_up);
