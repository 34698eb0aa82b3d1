/* The exporter for Grafana Pyroscope. It cuts a window into requests that its push API accepts under its default
 * limits. */
#pragma once

#include "userspace/daemon/exporter.h"

extern const struct exporter pyroscope_exporter;
