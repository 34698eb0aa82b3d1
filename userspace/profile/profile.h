/* A profile: what every source of samples fills and every format writes. It is of one kind of event. A sample is a
 * stack of named functions with a set of labels, and says how often the two were seen together. A zeroed profile is
 * empty. */
#pragma once

#include "base/string_table.h"
#include "symbolizer/frame.h"
#include "userspace/profile/event_kind.h"
#include "userspace/profile/label_sets.h"
#include "userspace/profile/process_table.h"
#include "userspace/profile/quality.h"
#include "userspace/profile/stack_tree.h"

#define PROFILE_MAX_DEPTH 65536U
#define PROFILE_MAX_NODES 100000000U
#define PROFILE_MAX_NAME_BYTES (64 * KIB)
#define PROFILE_MAX_TOTAL ((uint64_t)INT64_MAX)
#define PROFILE_MAX_PACKAGES 65536U

/* Comments for programs. The first is followed by the names of a package and of one of its assemblies. */
#define PROFILE_PACKAGE_COMMENT "# package "
#define PROFILE_JOB_COMMENT "# job: a command, from its start to its exit"

/* Text is held as ids of the profile's strings. */
struct profile_function {
    uint32_t name, raw_name, module;
    uint32_t file, line; /* both 0, or a place in the source */
    uint16_t kind;       /* an enum frame_kind */
    bool is_placeholder;
    bool is_awaiting; /* it is in logical stacks only */
};

struct profile_sample {
    uint32_t labels; /* the id of a set */
    uint32_t stack;  /* a node of the tree, whose frames are functions */
    uint64_t count;  /* of samples; in a heap, of objects */
    uint64_t amount; /* the nanoseconds or bytes that they stand for */
};

/* One time at which a sample was seen, and how much of its count and its amount belong to that time. */
struct profile_moment {
    uint64_t time; /* in nanoseconds since 1970 */
    uint64_t count, amount;
    uint32_t sample; /* an index of `samples` */
};

struct profile {
    enum event_kind event;
    uint64_t start, end; /* in nanoseconds since 1970 */
    uint64_t period;     /* the nanoseconds of one sample; the least, if profiles of several rates were merged */
    bool has_mixed_rates;
    unsigned decimals;                    /* bare counts with fractions have been multiplied by ten so many times */
    bool prefers_lines, prefers_services; /* if replayed: --lines and --all were given when it was recorded */
    uint64_t weight_out_of_focus;         /* after view_apply(): of the samples that --focus left out */
    uint64_t idle_weight;                 /* the same, of idle threads that were left out */
    struct string_table strings;
    ARRAY(struct profile_function) functions;
    struct label_sets label_sets;
    ARRAY(struct profile_sample) samples; /* one for each pair of labels and stack */
    ARRAY(struct profile_moment) moments; /* empty if times are not kept; else they add up to the samples */
    ARRAY(uint32_t) comments;             /* what the reader should know of its quality */
    struct quality quality;               /* these two are set by sampling; a file has them as comments */
    struct process_table processes;
    struct hash_map package_by_module; /* both are strings; a file has them as comments */
    struct stack_tree tree;
    struct hash_map function_index, sample_index;
};

/* Gives the id that an equal function already has, or a new one. */
int profile_add_function(struct profile *profile, const struct frame_name *name, uint32_t *ret_id);
/* The same for one whose strings are the profile's already. */
int profile_intern_function(struct profile *profile, const struct profile_function *function, uint32_t *ret_id);
/* The same for a set of labels, in any order. -E2BIG if there are more than LABEL_MAX_PER_SAMPLE. */
int profile_add_labels(struct profile *profile, const struct label *labels, size_t count, uint32_t *ret_id);
/* Appends the sample, or adds it to the one with the same labels and stack. */
int profile_add_sample(struct profile *profile, struct profile_sample sample);
/* The same, and notes its time. Either all samples of a profile are added so, or none. */
int profile_add_sample_at(struct profile *profile, struct profile_sample sample, uint64_t time);
/* The index of a sample that has been added. */
uint32_t profile_find_sample(const struct profile *profile, uint32_t labels, uint32_t stack);
/* One that names a package is not kept as text. */
int profile_add_comment(struct profile *profile, const char *text);
int profile_copy_packages(struct profile *profile, const struct profile *other);
/* Its `quality` as comments, which is how a file keeps that. */
int profile_add_quality_comment(struct profile *profile);
/* Adds the functions and stacks of `other`, but not its samples. `nodes` gets the node here for each node there. With
 * `is_by_name`, a function is that of the same name and line, whatever else is known of the two. */
int profile_graft(struct profile *profile, const struct profile *other, bool is_by_name, uint32_t *nodes);
/* Adds all of `other`. Bare counts, which are those of no known kind, take on the kind and the rate of the other side.
 * Times are kept only if both sides have them. Fails if the kinds differ, or past PROFILE_MAX_TOTAL. */
int profile_merge(struct profile *profile, const struct profile *other, struct text *why);
/* Multiplies the counts by ten until it has at least that many decimals. Fails unless they are bare counts, or past
 * PROFILE_MAX_TOTAL. */
int profile_raise_decimals(struct profile *profile, unsigned decimals, struct text *why);
/* Widens the times, and notes the rate, for the samples of another profile that are added. */
void profile_cover(struct profile *profile, uint64_t start, uint64_t end, uint64_t period);
/* The number of samples with a managed frame that has no name. */
int profile_count_unnamed(const struct profile *profile, uint64_t *ret_count);
/* The number of samples whose root says that the stack is truncated. */
int profile_count_truncated(const struct profile *profile, uint64_t *ret_count);
uint64_t profile_count_samples(const struct profile *profile);
/* The number of samples that have that label. */
uint64_t profile_count_labelled(const struct profile *profile, const char *name);
bool profile_is_of_job(const struct profile *profile);
bool profile_has_awaiting_frames(const struct profile *profile);
/* By labels, and then by stack. No sample may be added afterwards. */
int profile_sort_samples(struct profile *profile);
/* By time. Those of one sample and one time become one. */
void profile_sort_moments(struct profile *profile);
/* For a profile that lacks times: gives all of its samples that one. */
int profile_date_samples(struct profile *profile, uint64_t time);
void profile_done(struct profile *profile);

/* Gives their number. */
size_t profile_list_labels(const struct profile *profile, uint32_t labels, struct label ret_list[LABEL_MAX_PER_SAMPLE]);
/* The label with that name in a set, or NULL. Of several it is the last. */
const struct stored_label *profile_find_label(const struct profile *profile, uint32_t labels, const char *name);

/* Whether it has samples of which the times are not known. */
static inline bool profile_lacks_times(const struct profile *profile)
{
    return profile->samples.count > 0 && profile->moments.count == 0;
}

static inline bool profile_is_in_bytes(const struct profile *profile)
{
    return event_kinds[profile->event].unit == UNIT_BYTES;
}

/* Whether samples are weighed by their amounts, as one count may stand for any number of bytes or nanoseconds. */
static inline bool profile_is_in_amounts(const struct profile *profile)
{
    return profile_is_in_bytes(profile) || event_kinds[profile->event].unit == UNIT_NANOSECONDS;
}

/* What a sample counts for in every format. */
static inline uint64_t profile_weight(const struct profile *profile, const struct profile_sample *sample)
{
    return profile_is_in_amounts(profile) ? sample->amount : sample->count;
}

static inline const char *profile_string(const struct profile *profile, uint32_t id)
{
    return string_table_get(&profile->strings, id);
}

/* The value of a label in a set; empty if it is absent. */
static inline const char *profile_label(const struct profile *profile, uint32_t labels, const char *name)
{
    const struct stored_label *label = profile_find_label(profile, labels, name);
    return label ? profile_string(profile, label->value) : "";
}

static inline bool profile_is_inlined(const struct profile *profile, const struct profile_function *function)
{
    return frame_raw_name_is_inlined(profile_string(profile, function->raw_name));
}

static inline const char *profile_function_name(const struct profile *profile, uint32_t function)
{
    return profile_string(profile, profile->functions.items[function].name);
}

/* NULL unless the function is known to be of a package. */
static inline const char *profile_package(const struct profile *profile, const struct profile_function *function)
{
    const uint64_t package = hash_map_number(&profile->package_by_module, function->module);
    return package ? profile_string(profile, (uint32_t)package) : NULL;
}

/* The function at the leaf of a stack. */
static inline const struct profile_function *profile_leaf(const struct profile *profile, uint32_t stack)
{
    return &profile->functions.items[stack_tree_node(&profile->tree, stack).frame];
}
