/* An exhibit is what the writer of a format is given: a tree of stacks, and a column with a weight for each of them.
 * The exhibit of a comparison has two columns, or sides, on one tree: before and after. */
#pragma once

#include "userspace/profile/findings.h"

enum exhibit_side {
    SIDE_AFTER, /* the only side of one profile */
    SIDE_BEFORE,
};

/* How the earlier of two profiles is brought to the size of the later. */
enum exhibit_scale {
    SCALE_AUTO,
    SCALE_TOTAL,
    SCALE_TIME,
    SCALE_NONE,
};

struct exhibit_column {
    const struct profile *shown;
    uint32_t *nodes; /* the exhibit's node for each of `shown`; NULL if they are the same */
    uint64_t *self;  /* by node of the exhibit, as counted */
    uint64_t total, count;
    uint64_t whole;  /* the total, and what is out of focus: shares are of this */
    uint64_t length; /* of time; of several runs, without the gaps between them */
    size_t run_count;
    double factor; /* to the units of the later side */
    double grain;  /* what one sample is worth in those units; 0 if the values are exact */
};

struct exhibit {
    const struct profile *stacks; /* the functions and the tree */
    struct exhibit_column sides[2];
    size_t side_count;
    enum exhibit_scale scale;
    struct profile joined; /* of two, with the differences as its samples */
    /* With several runs: the change that chance may give. For each function self and total, and last for the whole. */
    double *margins;

    /* Whoever makes an exhibit may set these for its writer. */
    struct findings findings;
    const struct exhibit *other_stacks; /* the physical ones if these are logical, or the other way round; or NULL */
    bool is_logical;
    unsigned screen_lines; /* that it is to fit; 0 for the whole report */
    unsigned top;          /* rows of a table; 0 for the format's own choice */
};

enum exhibit_measure {
    BY_SELF,
    BY_TOTAL,
};

/* One side of a comparison: the sum of one or more runs. */
struct exhibit_runs {
    const struct profile *shown;
    uint64_t length;
    size_t count;
};

struct exhibit_fact {
    const char *name;
    struct text value;
};

struct exhibit_facts {
    ARRAY(struct exhibit_fact) facts;
};

/* The profiles are results of view_apply(), and must outlive the exhibit, which must be released after a failure too.
 */
int exhibit_init(struct exhibit *exhibit, const struct profile *shown);
/* SCALE_TIME fails unless both have a length. */
int exhibit_init_comparison(struct exhibit *exhibit, struct exhibit_runs old_runs, struct exhibit_runs new_runs,
                            enum exhibit_scale scale, struct text *why);
void exhibit_done(struct exhibit *exhibit);

/* Whether chance alone could have made two values differ so much. Both are in the units of the later side. */
bool exhibit_is_noise(const struct exhibit *exhibit, double before, double after);
/* The same for a function, which also counts how much the runs differ. */
bool exhibit_is_noise_of(const struct exhibit *exhibit, uint32_t function, enum exhibit_measure measure, double before,
                         double after);
/* By what part of itself the total has grown, after scaling; infinite if it was 0. */
double exhibit_growth(const struct exhibit *exhibit);
bool exhibit_growth_is_noise(const struct exhibit *exhibit);
/* The nanoseconds or bytes that a weight of 1 is shown as; 0 if weights are shown as counts. */
double exhibit_amount_of_one(const struct exhibit *exhibit);
/* What was profiled, when, and how well. */
void exhibit_list_facts(const struct exhibit *exhibit, struct exhibit_facts *list);
void exhibit_facts_done(struct exhibit_facts *list);
/* Appends a weight with its unit unless it is a count, such as `1.5 MB`. */
void exhibit_add_weight(const struct exhibit *exhibit, double weight, struct text *out);

static inline uint32_t exhibit_node(const struct exhibit_column *column, const struct profile_sample *sample)
{
    return column->nodes ? column->nodes[sample->stack] : sample->stack;
}

static inline bool exhibit_is_comparison(const struct exhibit *exhibit)
{
    return exhibit->side_count == 2;
}
