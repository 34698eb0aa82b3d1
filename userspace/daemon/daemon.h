/* The daemon's loop: samples, cuts time into windows, and reloads its settings on SIGHUP. */
#pragma once

#include "userspace/daemon/config.h"

/* Takes `config` over. Runs until a signal ends it, and says why if it cannot. */
int daemon_run(const struct config_sources *sources, struct config *config);
