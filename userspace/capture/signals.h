/* The signals that ask dnprof to end. They must not end it before it has cleaned up in the targets. */
#pragma once

#include <stdbool.h>

/* Blocks them, and gives a signalfd for them, or -1. Under nohup, SIGHUP stays ignored unless it is wanted. */
int signals_catch(bool wants_hang_up);
