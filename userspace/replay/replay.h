/* Rebuilds a profile from a capture, through the same unwinder and aggregator that made it. It takes the bytes in
 * pieces of any size, and needs no privileges, process or file. A zeroed replay is at the start, and must not move. */
#pragma once

#include "userspace/replay/answers.h"
#include "userspace/replay/sample_codec.h"
#include "userspace/stacks/aggregator.h"
#include "userspace/stacks/kept_stacks.h"

struct replayed_subject;

struct replay {
    bool has_magic, has_started, has_ended;
    const char *problem; /* with -ENOTSUP */
    unsigned version;
    unsigned flags; /* of enum capture_flag */
    uint64_t start, end;
    struct text pending; /* the start of a record whose end has not come */
    struct answers answers;
    struct module_cache modules;
    struct pdb_finder pdbs;
    ARRAY(struct replayed_subject *) subjects;
    struct unwinder unwinder;
    struct kept_stacks kept;
    struct aggregator aggregator;
    struct decoded_sample *decoded; /* the latest */
};

bool replay_recognises(struct cursor start);
/* -EBADMSG at a damaged record, -EFBIG past the limits; the steps before it stand. -ENOTSUP if none can be read. */
int replay_feed(struct replay *replay, struct cursor bytes);
/* Fills a zeroed `bundle` with the steps so far. */
int replay_collect(struct replay *replay, struct bundle *bundle);
uint64_t replay_sample_count(const struct replay *replay);
void replay_done(struct replay *replay);
