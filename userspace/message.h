/* What dnprof says to the user, on standard error. Each message is one line, and what it quotes cannot steer a
 * terminal. */
#pragma once

#include "base/macros.h"

enum exit_status {
    STATUS_OK = 0,
    STATUS_FAILURE = 1,
    STATUS_USAGE = 2,
};

void message(const char *format, ...) PRINTF_LIKE(1, 2);
/* Prints a message and gives `result`, for use in a return statement. */
#define FAIL(result, ...) (message(__VA_ARGS__), (result))
/* A line that the next message or progress line replaces. Shown only on a terminal. */
void message_progress(const char *format, ...) PRINTF_LIKE(1, 2);
void message_end_progress(void);
