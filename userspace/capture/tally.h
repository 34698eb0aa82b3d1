/* Counts stacks while their frames are still unnamed. It uses the frames' marks, so only one tally may be filling at a
 * time. A zeroed tally is empty. */
#pragma once

#include "symbolizer/unwind/walker.h"
#include "userspace/profile/profile.h"

struct tally_source {
    uint32_t subject;
    uint32_t thread_name;
};

struct tally {
    ARRAY(struct frame *) frames; /* by mark - 1 */
    struct stack_tree tree;       /* of marks */
    struct string_table thread_names;
    ARRAY(struct tally_source) sources;
    struct hash_map source_index; /* + 1 */
    struct hash_map counts;       /* by source and node */
    struct frame truncated_frame;
};

/* Fills in the labels of a subject, all but the thread's. */
typedef void tally_labels_fn(void *context, uint32_t subject, const char *labels[LABEL_COUNT]);

/* Both lists of frames are leaf first. */
int tally_add(struct tally *tally, uint32_t subject, const char *thread_name, const struct walk *user,
              struct frame *const *kernel, size_t kernel_depth);
/* Names the frames, and adds the stacks to `profile`, whose period must be set. */
int tally_resolve(const struct tally *tally, tally_labels_fn *find_labels, void *context, struct profile *profile);
/* The frames must still exist. */
void tally_done(struct tally *tally);
