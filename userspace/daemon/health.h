/* How the daemon tells others how it is doing: counters for Prometheus, and notices to systemd. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/text.h"

enum health_counter {
    COUNTER_SAMPLES,
    COUNTER_LOST,
    COUNTER_TRUNCATED,
    COUNTER_INEXACT,
    COUNTER_UNNAMED,
    COUNTER_WINDOWS_WRITTEN,
    COUNTER_WINDOWS_DROPPED,
    COUNTER_MERGES,
    COUNTER_FILES_CUT,
    COUNTER_PUSHES,
    COUNTER_PUSH_FAILURES,
    COUNTER_PUSHES_DROPPED,
    COUNTER_LET_GO,
    COUNTER_LOST_NAMES,
    GAUGE_PROCESSES,
    GAUGE_SKIPPED,
    GAUGE_BUDGETED_BYTES,
    COUNTER_COUNT,
};

/* Any thread may change them. */
struct counters {
    _Atomic uint64_t values[COUNTER_COUNT];
};

/* Replaces a file in Prometheus's text format. It has the daemon's own CPU time, memory and descriptors too. */
int health_write_metrics(const struct counters *counters, const char *path, struct text *why);

/* Both do nothing unless systemd has started the daemon. */
void health_notify(const char *format, ...) PRINTF_LIKE(1, 2);
/* How often the watchdog wants to hear; 0 if there is none. */
uint64_t health_watchdog_interval(void);
