/* Keeps dnprof's own state from holding a target up. A runtime whose events are not read cannot exit, and a traced
 * process waits for its tracer, so dnprof must let go of both before it stands still.
 *
 * Ctrl-Z is put off until the caller has let go. SIGSTOP cannot be, so a timer continues dnprof within a second, and
 * the stop is repeated later. And if the caller is blocked for seconds, as by a reader of its output, a thread cuts the
 * connections that others wait on. There is one watchdog, as signals belong to the process. */
#pragma once

#include <stdbool.h>

/* Call it before any other thread is made, and after privileges have been dropped. */
int watchdog_start(void);
/* Carries out a stop that is still owed. */
void watchdog_end(void);

/* Whether dnprof has been told to stop, and has not been told to continue since. */
bool watchdog_owes_stop(void);
/* Carries out such a stop, and returns when dnprof is continued. */
void watchdog_pay_stop(void);

/* Shows that the caller is not blocked, and empties the list of sockets. Gives whether they have been cut since the
 * last call. */
bool watchdog_feed(void);
/* Lists a socket to shut down if the next feeding is late. */
void watchdog_guard(int fd);
