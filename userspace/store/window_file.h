/* What the files of a window hold. pprof spells out every stack, so a window of deep ones is cut into parts: each can
 * be written and read in little memory, however large the window is. What pprof has no field for is in comments. */
#pragma once

#include "base/clock.h"
#include "userspace/profile/profile.h"

#define WINDOW_PART_BYTES (32 * MIB) /* of memory, to encode or decode it */
/* A sample is in the window that was open when it arrived, so its own time may lie outside that, by at most this. */
#define WINDOW_MARGIN SECONDS(5)

struct window_parts {
    ARRAY(size_t) ends; /* among the samples */
};

/* What the comments of a window's files say. A zeroed one is empty. */
struct window_notes {
    bool has_quality;               /* files from before these notes have none */
    struct quality quality;         /* lost and dropped samples, and labels that were left out */
    uint64_t part_count;            /* 0 if the window is not cut */
    struct process_table processes; /* times are from the window's start */
};

/* Thins out the traces, rounds the times and sorts the samples, after which none may be added, and fills a zeroed
 * `parts`. */
int window_parts_plan(struct window_parts *parts, struct profile *window);
void window_parts_done(struct window_parts *parts);
/* Appends the file of a part. It uses the window's comments as scratch space. */
int window_parts_pack(const struct window_parts *parts, size_t index, struct profile *window, struct text *out);

/* Moves the comments that the files of one window have given `profile` to a zeroed `notes`. */
int window_notes_take(struct window_notes *notes, struct profile *profile);
/* Narrows the times of the window to those in which the process was there. */
void window_notes_narrow(const struct window_notes *notes, uint32_t pid, uint64_t *start, uint64_t *end);
void window_notes_done(struct window_notes *notes);
