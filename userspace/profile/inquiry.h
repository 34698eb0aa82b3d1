/* What a rule of findings is given, and the ways in which it looks at a profile and words its result. */
#pragma once

#include "userspace/profile/blame.h"
#include "userspace/profile/finding.h"

struct inquiry {
    const struct profile *profile;
    const char *file; /* may be NULL */
    struct blame blame;
    double total;   /* of the weights */
    double seconds; /* that the profile lasted; 0 if that is not known */

    double *weights;      /* room for one for each function */
    bool *is_under;       /* by node, after inquiry_mark() */
    const char *endpoint; /* for a test to compare with */
    struct finding found; /* a rule that fires writes a sentence */
};

/* Some of the samples. */
struct portion {
    double weight, share;
    uint64_t count;
    uint32_t method; /* of the application, to which most of them are charged; or BLAME_NOBODY */
    double method_weight;
    const char *endpoint; /* that has most of them; or NULL */
    double endpoint_weight;
    size_t endpoint_count;
};

typedef bool inquiry_test_fn(const struct inquiry *inquiry, const struct profile_sample *sample);

/* Sets `is_under` for the stacks in which a name with one of those beginnings follows the application's last method. */
void inquiry_mark(struct inquiry *inquiry, const char *const *prefixes);
/* An inquiry_test_fn for those. */
bool inquiry_is_marked(const struct inquiry *inquiry, const struct profile_sample *sample);
struct portion inquiry_select(struct inquiry *inquiry, inquiry_test_fn *test);
/* The function with the most in `weights`, or BLAME_NOBODY. */
uint32_t inquiry_heaviest(const struct inquiry *inquiry);
bool inquiry_is_of_one_process(const struct inquiry *inquiry);
/* The seconds of threads that a weight stands for. */
double inquiry_time(const struct inquiry *inquiry, double weight);
const char *inquiry_leaf(const struct inquiry *inquiry, const struct profile_sample *sample);

/* Notes the share and the method, and appends `WORDS METHOD` to the sentence if there is a method. */
void inquiry_blame(struct inquiry *inquiry, double share, const char *words, uint32_t method);
/* Each sets the command. The first two go to the process, and the third reads the profile again if it can. */
void inquiry_suggest(struct inquiry *inquiry, const char *command, const char *options);
void inquiry_suggest_sampling(struct inquiry *inquiry, const char *options);
void inquiry_suggest_view(struct inquiry *inquiry, const char *option, const char *value);
/* The same, for the stacks with a frame of that name. */
void inquiry_suggest_focus(struct inquiry *inquiry, const char *name);

#define INQUIRY_MARK(inquiry, ...) inquiry_mark(inquiry, (const char *const[]){__VA_ARGS__, NULL})
