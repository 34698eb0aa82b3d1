/* What dnprof says to the user, on standard error. Each message is one line, and what it quotes cannot steer a
 * terminal. */
#pragma once

#include <syslog.h>

#include "base/text.h"

enum exit_status {
    STATUS_OK = 0,
    STATUS_FAILURE = 1,
    STATUS_USAGE = 2,
    STATUS_GREW = 3, /* by more than `diff --fail-above` allows */
};

/* `priority` is syslog's. It is shown only to the journal. */
void message_at(int priority, const char *format, ...) PRINTF_LIKE(2, 3);
#define message(...) message_at(LOG_INFO, __VA_ARGS__)
#define warning(...) message_at(LOG_WARNING, __VA_ARGS__)
/* Prints an error and gives `result`, for use in a return statement. */
#define FAIL(result, ...) (message_at(LOG_ERR, __VA_ARGS__), (result))
/* While `sink` is set, the messages of this thread are appended to it, and not printed. */
void message_divert(struct text *sink);
/* A line that the next message or progress line replaces. Shown only on a terminal. */
void message_progress(const char *format, ...) PRINTF_LIKE(1, 2);
void message_end_progress(void);
