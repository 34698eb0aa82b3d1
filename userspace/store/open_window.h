/* Lets a reader have the window that is still open. It connects to a socket in the store, which only those can do who
 * may read the store. The daemon then ends the window early, writes it, and hangs up. No bytes are exchanged. */
#pragma once

#include "userspace/store/store.h"

#define OPEN_WINDOW_MAX_ASKERS 4

/* The connections of some readers who wait. Zeroed, there is none. */
struct askers {
    int fds[OPEN_WINDOW_MAX_ASKERS];
    size_t count;
};

/* Waits until the daemon has answered. 0 also if none is running; -ETIMEDOUT if it does not answer. */
int open_window_ask(const struct store *store);

/* For a locked store. Gives a descriptor. */
int open_window_listen(const struct store *store);
/* Both add as many as there is room for. */
void open_window_accept(int listening_fd, struct askers *askers);
void open_window_move(struct askers *from, struct askers *to);
/* Hangs up. */
void open_window_answer(struct askers *askers);
void open_window_unlist(const struct store *store);
