/* Puts a sample's awaiting callers into its unwound stack, and settles its request. The chain was read from a heap that
 * other threads were changing, starting from a word on the stack that may be stale. So it counts only if it starts at
 * what the unwound stack shows to have been resumed last. A zeroed splicer is ready for use. */
#pragma once

#include "symbolizer/process_walk.h"
#include "userspace/stacks/sample.h"

struct splicer {
    struct hash_map traits_by_frame;
    struct frame_set machine_frames, awaiting_frames, markers;
};

struct splice {
    struct sample_request request;
    bool has_chain;
    const struct frame *resumed; /* the method, or NULL. Without a chain, its callers could not be confirmed */
};

/* `walk` is that of the copied sample, with the bottoms of its frames. */
int splice_into_walk(struct splicer *splicer, struct process_model *model, const struct sample *sample,
                     struct walk *walk, struct splice *ret_splice);
/* Replaces `walk` by the methods of a pending sample, as ordinary frames. */
int splice_pending(struct splicer *splicer, struct process_model *model, const struct sample *sample, struct walk *walk,
                   struct splice *ret_splice);
/* Call it before any process's frames are freed, and when its own are no longer in use. */
void splicer_done(struct splicer *splicer);
