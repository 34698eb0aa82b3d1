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
    LABEL_HOST,
    LABEL_UNIT,
    LABEL_CONTAINER,
    LABEL_POD,
    LABEL_RUNTIME,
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
    uint64_t nanoseconds; /* the CPU time that they stand for */
};

struct profile {
    uint64_t start, end; /* in nanoseconds since 1970 */
    uint64_t period;     /* the nanoseconds of one sample; the least, if profiles of several rates were merged */
    bool has_mixed_rates;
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
int profile_add_sample(struct profile *profile, struct profile_sample sample);
/* Widens the times, and notes the rate, for the samples of another profile that are added. */
void profile_cover(struct profile *profile, uint64_t start, uint64_t end, uint64_t period);
/* The number of samples with a managed frame that has no name. */
int profile_count_unnamed(const struct profile *profile, uint64_t *ret_count);
void profile_done(struct profile *profile);

const char *label_name(enum label label);
/* LABEL_COUNT if there is none of that name. */
enum label label_find(const char *name);
/* Whether a value, which may be NULL, is `pattern` or matches it as in the shell. An absent one never does. */
bool label_matches(const char *pattern, const char *value);

static inline const char *profile_string(const struct profile *profile, uint32_t id)
{
    return string_table_get(&profile->strings, id);
}

static inline const char *profile_label(const struct profile *profile, uint32_t labels, enum label label)
{
    return profile_string(profile, profile->label_sets.items[labels].values[label]);
}

/* The function at the leaf of a stack. */
static inline const struct profile_function *profile_leaf(const struct profile *profile, uint32_t stack)
{
    return &profile->functions.items[stack_tree_node(&profile->tree, stack).frame];
}
