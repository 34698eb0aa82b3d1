/* The store is the daemon's history on disk. Time is cut into windows, a minute long by default, and each window is a
 * pprof file, or several if it is large. docs/store.md describes the format. Only store_lock() and the functions below
 * it change anything, and a file appears whole or not at all, so readers need no lock. */
#pragma once

#include "userspace/formats/pprof.h"

#define STORE_DEFAULT_PATH "/var/lib/dnprof"
#define STORE_VERSION_FOLDER "v1"
#define STORE_MAX_SERIAL 9999999999U

struct store {
    int fd; /* of the versioned folder */
    gid_t group;
};

/* The file of a window, or of one of its parts. */
struct store_window {
    uint64_t serial; /* the order of writing, which a step of the clock does not disturb */
    uint64_t start, end;
    char name[64];
};

struct store_listing {
    ARRAY(struct store_window) windows; /* by serial */
};

int store_open(struct store *store, const char *path);
void store_close(struct store *store);
/* Replaces `listing` with the windows that overlap [since, until]. */
int store_list(const struct store *store, uint64_t since, uint64_t until, struct store_listing *listing);
void store_listing_done(struct store_listing *listing);
/* Whether two files are parts of one window. */
bool store_is_same_window(const struct store_window *one, const struct store_window *other);
/* As pprof_merge(). -ENOENT if the window has been deleted since it was listed. */
int store_merge(const struct store *store, const struct store_window *window, pprof_filter_fn *filter, void *context,
                struct profile *profile, struct text *why);

/* Opens the store for writing, and makes it if need be. -EWOULDBLOCK, from flock(), if another daemon has it. */
int store_lock(struct store *store, const char *path, struct text *why);
/* If the folder that is open is no longer the one at `path`, as after `rm -r`, locks that one in its place, and
 * gives 1. The descriptor keeps its number, so other threads may go on using it. */
int store_renew(const struct store *store, const char *path, struct text *why);
/* The file appears whole or not at all. `name` must not be that of a window. */
int store_put(const struct store *store, const char *name, struct cursor content);
/* Writes all of its files or none. They take serials from `*serial` on, which is moved behind them. */
int store_put_window(const struct store *store, uint64_t *serial, struct profile *profile);
/* Deletes the windows that ended before `oldest_end`, and then the first ones until `max_bytes` are left. Returns
 * how many windows it has looked at. */
size_t store_prune(const struct store *store, uint64_t oldest_end, uint64_t max_bytes);
