/* The model that every source fills and every format writes: counted stacks of named functions, with labels. A zeroed
 * profile is empty. */
#pragma once

#include "base/string_table.h"
#include "symbolizer/frame.h"
#include "userspace/profile/stack_tree.h"

enum label {
    LABEL_SERVICE,
    LABEL_PID,
    LABEL_THREAD,
    LABEL_COUNT,
};

/* Text is held as ids of the profile's strings. */
struct profile_function {
    uint32_t name, raw_name, module;
    uint16_t kind; /* an enum frame_kind */
    uint16_t is_placeholder;
};

struct profile_labels {
    uint32_t values[LABEL_COUNT];
};

struct profile_sample {
    uint32_t labels;
    uint32_t stack; /* a node of the tree, whose frames are functions */
    uint64_t count;
};

struct profile {
    struct string_table strings;
    ARRAY(struct profile_function) functions;
    ARRAY(struct profile_labels) label_sets;
    ARRAY(struct profile_sample) samples; /* one for each pair of labels and stack */
    struct stack_tree tree;
    struct hash_map function_index, label_index, sample_index;
};

/* Each gives the id that an equal function, or set of labels, already has. A NULL label is an empty one. */
int profile_add_function(struct profile *profile, const struct frame_name *name, uint32_t *ret_id);
int profile_add_labels(struct profile *profile, const char *const values[LABEL_COUNT], uint32_t *ret_id);
int profile_add_sample(struct profile *profile, uint32_t labels, uint32_t stack, uint64_t count);
/* The number of samples with a managed frame that has no name. */
int profile_count_unnamed(const struct profile *profile, uint64_t *ret_count);
void profile_done(struct profile *profile);

const char *label_name(enum label label);

static inline const char *profile_string(const struct profile *profile, uint32_t id)
{
    return string_table_get(&profile->strings, id);
}

/* The function at the leaf of a stack. */
static inline const struct profile_function *profile_leaf(const struct profile *profile, uint32_t stack)
{
    return &profile->functions.items[stack_tree_node(&profile->tree, stack).frame];
}
