/* Counts stacks while their frames are still unnamed. It uses the frames' marks, so only one tally may be filling at a
 * time. A zeroed tally is empty. */
#pragma once

#include "symbolizer/unwind/walker.h"
#include "userspace/profile/profile.h"

struct tally_source {
    uint32_t subject;
    uint32_t thread_name;
};

struct tally_entry {
    uint32_t source, node;
    uint64_t count, bytes, inexact_count;
    bool is_truncated, is_inexact; /* the last sample of it was */
};

/* A stack from its root: the user's frames, the kernel's, and a last one that is no code. The lists are leaf first. */
struct tally_stack {
    uint32_t subject;
    const char *thread_name;
    const struct walk *user;
    struct frame *const *kernel;
    size_t kernel_depth;
    struct frame *leaf; /* may be NULL */
};

struct tally {
    ARRAY(struct frame *) frames; /* by mark - 1 */
    struct stack_tree tree;       /* of marks */
    struct string_table thread_names;
    ARRAY(struct tally_source) sources;
    struct hash_map source_index; /* + 1 */
    ARRAY(struct tally_entry) entries;
    struct hash_map entry_index; /* by source and node; + 1 */
    struct frame truncated_frame, cut_frames[CUT_COUNT];
};

/* Fills in the labels of a subject, all but the thread's. */
typedef void tally_labels_fn(void *context, uint32_t subject, const char *labels[LABEL_COUNT]);

/* Finds or makes the entry of a stack, for the caller to add to. */
int tally_find(struct tally *tally, const struct tally_stack *stack, uint32_t *ret_entry);
/* Names the frames, and adds the stacks to `profile`, whose event and period must be set. */
int tally_resolve(const struct tally *tally, tally_labels_fn *find_labels, void *context, struct profile *profile);
/* The frames must still exist. */
void tally_done(struct tally *tally);
