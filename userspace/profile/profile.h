/* The model that every source fills and every format writes: counted stacks of named functions, with labels. A zeroed
 * profile is empty. */
#pragma once

#include "base/string_table.h"
#include "symbolizer/frame.h"
#include "userspace/profile/event_kind.h"
#include "userspace/profile/process_table.h"
#include "userspace/profile/quality.h"
#include "userspace/profile/stack_tree.h"

#define PROFILE_MAX_DEPTH 65536U
#define PROFILE_MAX_NODES 100000000U
#define PROFILE_MAX_NAME_BYTES (64 * KIB)
#define PROFILE_MAX_TOTAL ((uint64_t)INT64_MAX)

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
    uint32_t file, line; /* both 0, or a place in the source */
    uint16_t kind;       /* an enum frame_kind */
    uint16_t is_placeholder;
};

struct profile_labels {
    uint32_t values[LABEL_COUNT];
};

struct profile_sample {
    uint32_t labels;
    uint32_t stack;  /* a node of the tree, whose frames are functions */
    uint64_t count;  /* of samples; in a heap, of objects */
    uint64_t amount; /* the nanoseconds or bytes that they stand for */
};

/* When a part of a sample was taken. */
struct profile_moment {
    uint64_t time; /* in nanoseconds since 1970 */
    uint64_t amount;
    uint32_t sample; /* an index of `samples` */
    uint32_t count;
};

struct profile {
    enum event_kind event;
    uint64_t start, end; /* in nanoseconds since 1970 */
    uint64_t period;     /* the nanoseconds of one sample; the least, if profiles of several rates were merged */
    bool has_mixed_rates;
    unsigned decimals;                    /* bare counts with fractions have been multiplied by ten so many times */
    bool prefers_lines, prefers_services; /* as the command did whose capture it is */
    uint64_t weight_out_of_focus;         /* in a view: of the samples that were left out */
    struct string_table strings;
    ARRAY(struct profile_function) functions;
    ARRAY(struct profile_labels) label_sets;
    ARRAY(struct profile_sample) samples; /* one for each pair of labels and stack */
    ARRAY(struct profile_moment) moments; /* empty if times are not kept; else they add up to the samples */
    ARRAY(uint32_t) comments;             /* what the reader should know of its quality */
    struct quality quality;               /* these two are set by sampling; a file has them as comments */
    struct process_table processes;
    struct stack_tree tree;
    struct hash_map function_index, label_index, sample_index;
};

/* Each gives the id that an equal function, or set of labels, already has. A NULL label is an empty one. */
int profile_add_function(struct profile *profile, const struct frame_name *name, uint32_t *ret_id);
int profile_add_labels(struct profile *profile, const char *const values[LABEL_COUNT], uint32_t *ret_id);
int profile_add_sample(struct profile *profile, struct profile_sample sample);
/* The same for a sample that was taken at one time. */
int profile_add_sample_at(struct profile *profile, struct profile_sample sample, uint64_t time);
int profile_add_comment(struct profile *profile, const char *text);
/* Adds the functions and stacks of `other`, but not its samples. `nodes` gets the node here for each node there. With
 * `is_by_name`, a function is that of the same name and line, whatever else is known of the two. */
int profile_graft(struct profile *profile, const struct profile *other, bool is_by_name, uint32_t *nodes);
/* Adds all of `other`. Bare counts take on the event and the rate of the other side. -EXDEV if the events differ,
 * -EFBIG past PROFILE_MAX_TOTAL. */
int profile_merge(struct profile *profile, const struct profile *other);
/* Multiplies the counts until it has at least that many decimals. -EDOM if they are not bare, -EFBIG past
 * PROFILE_MAX_TOTAL. */
int profile_raise_decimals(struct profile *profile, unsigned decimals);
/* Widens the times, and notes the rate, for the samples of another profile that are added. */
void profile_cover(struct profile *profile, uint64_t start, uint64_t end, uint64_t period);
/* The number of samples with a managed frame that has no name. */
int profile_count_unnamed(const struct profile *profile, uint64_t *ret_count);
/* The number of samples whose root says that the stack is truncated. */
int profile_count_truncated(const struct profile *profile, uint64_t *ret_count);
uint64_t profile_count_samples(const struct profile *profile);
/* By labels, and then by stack. No sample may be added afterwards. */
void profile_sort_samples(struct profile *profile);
void profile_done(struct profile *profile);

const char *label_name(enum label label);
/* LABEL_COUNT if there is none of that name. */
enum label label_find(const char *name);
/* Whether a value, which may be NULL, is `pattern` or matches it as in the shell. An absent one never does. */
bool label_matches(const char *pattern, const char *value);

/* The number in a pid label, which may be NULL; or 0. */
static inline uint32_t label_pid(const char *value)
{
    return value ? (uint32_t)strtoul(value, NULL, 10) : 0;
}

static inline bool profile_is_in_bytes(const struct profile *profile)
{
    return event_kinds[profile->event].unit == UNIT_BYTES;
}

/* Whether its counts are out of proportion to what it measures. */
static inline bool profile_is_in_amounts(const struct profile *profile)
{
    return profile_is_in_bytes(profile) || event_kinds[profile->event].unit == UNIT_NANOSECONDS;
}

/* What a sample counts for in every view. */
static inline uint64_t profile_weight(const struct profile *profile, const struct profile_sample *sample)
{
    return profile_is_in_amounts(profile) ? sample->amount : sample->count;
}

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
