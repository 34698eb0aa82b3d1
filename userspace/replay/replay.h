/* Rebuilds a profile from a capture, through the same symbolizer and counter that made it. It takes the bytes in pieces
 * of any size, and needs no privileges, process or file. A zeroed replay is at the start, and must not move. */
#pragma once

#include "userspace/replay/answers.h"
#include "userspace/stacks/counter.h"

struct replayed_subject;

struct replay {
    bool has_magic, has_started, has_ended;
    const char *problem; /* with -ENOTSUP */
    unsigned flags;      /* of enum capture_flag */
    uint64_t wall_offset, start, end;
    struct text pending; /* the start of a record whose end has not come */
    struct answers answers;
    struct module_cache modules;
    struct pdb_finder pdbs;
    ARRAY(struct replayed_subject *) subjects;
    struct counter counter;
    struct sample_record *sample;
};

bool replay_recognises(struct cursor start);
/* -EBADMSG at a damaged record, -EFBIG past the limits; the steps before it stand. -ENOTSUP if none can be read. */
int replay_feed(struct replay *replay, struct cursor bytes);
/* Fills a zeroed `profile` with the steps so far. */
int replay_collect(struct replay *replay, struct profile *profile);
void replay_done(struct replay *replay);
