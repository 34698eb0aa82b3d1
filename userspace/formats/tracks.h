/* The samples of an exhibit by thread, in the order of their times. */
#pragma once

#include "userspace/profile/exhibit.h"

struct track_sample {
    uint32_t labels, stack;
    uint64_t time; /* from the profile's start. If the times are not known, the samples follow each other */
    uint64_t weight;
};

/* Each set of labels is a thread, and its samples stand together. */
struct tracks {
    ARRAY(struct track_sample) samples;
};

/* Fills a zeroed `tracks`. */
int tracks_init(struct tracks *tracks, const struct profile *shown);
void tracks_done(struct tracks *tracks);
/* The index behind the samples of the thread that has the one at `first`. */
size_t tracks_end_of(const struct tracks *tracks, size_t first);
/* Appends the thread's name, behind the kind of event if `names_kind` is set. */
void tracks_add_name(const struct profile *shown, uint32_t labels, bool names_kind, struct text *out);
