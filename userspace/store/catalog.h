/* What some windows hold, short of their stacks: which process has how much in which window. A zeroed catalog is empty.
 */
#pragma once

#include "userspace/profile/profile.h"

struct catalog_window {
    uint64_t start, end;
    bool has_times;         /* of its samples. A window without is of an early release, or had too many */
    bool has_quality;       /* files of the earliest releases have none */
    struct quality quality; /* lost and dropped samples, and labels that were left out */
};

/* One process in one window. */
struct presence {
    uint32_t window, process;
    uint64_t start, end; /* those of the window, unless it came or went */
    uint64_t count, amount, inexact;
    uint64_t unwatched; /* as in struct process_entry */
};

struct catalog {
    struct profile processes; /* it has only sets of labels, whose ids stand for the processes */
    ARRAY(struct catalog_window) windows;
    ARRAY(struct presence) presences; /* by window */
};

/* Samples as they are read from the store. Without times, each has the start of its window as its moment. */
struct piece {
    struct profile stacks;
    bool has_times;
};

/* Gives the id of the process that a sample with those labels is of. */
int catalog_add_process(struct catalog *catalog, const struct label *labels, size_t count, uint32_t *ret_id);
/* Appends the windows of `other`. */
int catalog_append(struct catalog *catalog, const struct catalog *other);
void catalog_done(struct catalog *catalog);
/* A number that is the same for all samples of one program with one pid, though labels such as `runtime` come late. */
uint64_t catalog_identify(const struct label *labels, size_t count);

static inline void piece_done(struct piece *piece)
{
    profile_done(&piece->stacks);
}

/* Whether the process was found during its window, and so is another than any earlier one with its labels. */
static inline bool presence_is_new(const struct catalog *catalog, const struct presence *presence)
{
    return presence->start > catalog->windows.items[presence->window].start;
}
