/* One command and its reply, on a connection of their own. Nothing here blocks. */
#pragma once

#include <sys/types.h>

#include "ipc/protocol.h"

struct ipc_exchange {
    int fd; /* -1 when none is under way */
    uint64_t deadline;
    struct text reply;
};

#define IPC_EXCHANGE_IDLE ((struct ipc_exchange){.fd = -1})

/* Connects to the socket that the O_PATH descriptor `socket_fd` names, and sends the command. -ENOTSOCK if it names
 * something else, -EPERM if a process other than `peer` listens there; nothing is sent then. */
int ipc_exchange_start(struct ipc_exchange *exchange, int socket_fd, pid_t peer, enum ipc_command command,
                       struct cursor payload, uint64_t deadline);
/* As ipc_decode_reply(), or -ETIMEDOUT, or -ECONNRESET. The payload is valid until the exchange is ended. */
int ipc_exchange_poll(struct ipc_exchange *exchange, struct cursor *ret_payload);
void ipc_exchange_end(struct ipc_exchange *exchange);
