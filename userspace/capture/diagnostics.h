/* The diagnostics socket of a running process. */
#pragma once

#include "ipc/exchange.h"
#include "userspace/capture/live_process.h"

#define DIAGNOSTICS_MISSING                                                                                            \
    "that needs the diagnostics socket, and the process has none: start it without DOTNET_EnableDiagnostics=0, and "   \
    "with a writable /tmp"

/* Whether the runtime is up. A command that is sent earlier can crash it, though the socket answers. */
bool diagnostics_has_started(const struct live_process *process);
bool diagnostics_has_socket(const struct live_process *process);
/* As ipc_exchange_start(). -ENOENT if the process has no socket. */
int diagnostics_send(const struct live_process *process, enum ipc_command command, struct cursor payload,
                     uint64_t timeout, struct ipc_exchange *exchange);
