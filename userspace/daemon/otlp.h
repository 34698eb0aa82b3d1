/* OpenTelemetry profiles, over OTLP/HTTP. */
#pragma once

#include "userspace/daemon/exporter.h"

extern const struct exporter otlp_exporter;
