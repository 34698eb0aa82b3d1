/* The store is the daemon's history on disk. Time is cut into windows, a minute long by default, and each window is a
 * pprof file for each kind of event, or several if it is large. A merged file holds the same samples as a run of
 * windows, in less room, and stands in for them. docs/store.md describes the format. Only store_lock() and the
 * functions below it change anything, and a file appears whole or not at all, so readers need no lock. */
#pragma once

#include "userspace/formats/pprof.h"

#define STORE_DEFAULT_PATH "/var/lib/dnprof"
#define STORE_VERSION_FOLDER "v1"
#define STORE_MAX_SERIAL 9999999999U
#define STORE_KINDS                                                                                                    \
    (EVENT_BIT(EVENT_CPU) | EVENT_BIT(EVENT_WALL) | EVENT_BIT(EVENT_ALLOC) | EVENT_BIT(EVENT_EXCEPTION) |              \
     EVENT_BIT(EVENT_LOCK))

struct store {
    int fd; /* of the versioned folder */
    gid_t group;
};

/* The file of a window or of one of its parts, or a merged file. */
struct store_file {
    uint64_t serial;      /* the order of writing, which a step of the clock does not disturb */
    uint64_t last_serial; /* the same, unless it is merged */
    uint64_t start, end;
    enum event_kind kind;
    bool is_merged;
    char name[80];
};

struct store_listing {
    ARRAY(struct store_file) files; /* by serial, and each merged file before those that it covers */
};

/* A file that is being written. */
struct store_draft {
    const struct store *store;
    int fd;
    uint64_t size;
    char name[48];
};

int store_open(struct store *store, const char *path);
void store_close(struct store *store);
/* Replaces `listing` with the files of those kinds that overlap [since, until). */
int store_list(const struct store *store, unsigned kinds, uint64_t since, uint64_t until,
               struct store_listing *listing);
void store_listing_done(struct store_listing *listing);
/* Fills in the name that the other members give. */
void store_name_file(struct store_file *file);
/* Whether two files are parts of one window. */
bool store_is_same_window(const struct store_file *one, const struct store_file *other);
/* Whether `merged`, which may be NULL, is a merged file that has all the samples of `file`. */
bool store_covers(const struct store_file *merged, const struct store_file *file);
/* What it takes on the disk; 0 if it has gone. */
uint64_t store_measure(const struct store *store, const struct store_file *file);
/* As pprof_merge(). -ENOENT if the window has been deleted since it was listed. */
int store_read_window(const struct store *store, const struct store_file *window, pprof_filter_fn *filter,
                      void *context, struct profile *profile, struct text *why);

/* Opens the store for writing, and makes it if need be. -EWOULDBLOCK, from flock(), if another daemon has it. */
int store_lock(struct store *store, const char *path, struct text *why);
/* If the folder that is open is no longer the one at `path`, as after `rm -r`, locks that one in its place, and
 * gives 1. The descriptor keeps its number, so other threads may go on using it. */
int store_renew(const struct store *store, const char *path, struct text *why);

/* Drafts that are open at the same time must differ in their purpose. Release it after a failure too. */
int store_draft_open(struct store_draft *draft, const struct store *store, const char *purpose);
int store_draft_write(struct store_draft *draft, struct cursor content);
int store_draft_commit(struct store_draft *draft, const char *name);
/* Deletes it, unless it has been committed. */
void store_draft_done(struct store_draft *draft);
/* Writes a small file in one go. `name` must not be that of a window. */
int store_put(const struct store *store, const char *name, struct cursor content);
/* Writes all of its files or none. They take serials from `*serial` on, which is moved behind them. */
int store_put_window(const struct store *store, uint64_t *serial, struct profile *profile);
