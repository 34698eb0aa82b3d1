/* The messages of the .NET diagnostics protocol that dnprof uses. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

enum {
    IPC_HEADER_BYTES = 20
};

/* The command set in the high byte, and the command in the low one. */
enum ipc_command {
    IPC_STOP_TRACING = 0x0201,
    IPC_COLLECT_TRACING = 0x0203,
    IPC_PROCESS_INFO = 0x0404,
    IPC_ENABLE_PERF_MAP = 0x0405,
    IPC_DISABLE_PERF_MAP = 0x0406,
};

/* The payload of IPC_ENABLE_PERF_MAP. */
enum ipc_perf_map_type {
    IPC_PERF_MAP_AND_JITDUMP = 1,
    IPC_PERF_MAP_ONLY = 3,
};

#define IPC_RUNTIME_PROVIDER "Microsoft-Windows-DotNETRuntime"

/* A stream of that provider's events, without a rundown. */
struct ipc_tracing {
    uint64_t keywords;
    uint32_t level;
    uint32_t buffer_megabytes; /* in the target, which takes only as much as it needs */
};

struct ipc_process_info {
    struct text entry_assembly;
    struct text version;
};

void ipc_encode_request(enum ipc_command command, struct cursor payload, struct text *out);
/* Appends the payload of IPC_COLLECT_TRACING. */
void ipc_encode_tracing(const struct ipc_tracing *tracing, struct text *out);
/* -EAGAIN: the reply is not whole yet. -EREMOTEIO: the runtime refused, and the payload is its HRESULT. -EBADMSG: it is
 * no reply. */
int ipc_decode_reply(struct cursor in, struct cursor *ret_payload);
/* Fills a zeroed `info`, which must be released after a failure too. */
int ipc_decode_process_info(struct cursor payload, struct ipc_process_info *info);
void ipc_process_info_done(struct ipc_process_info *info);
