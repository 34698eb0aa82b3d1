/* How the weight of an exhibit's later side is shared among kinds of code, packages and waits. */
#pragma once

#include "userspace/profile/blame.h"
#include "userspace/profile/exhibit.h"

struct breakdown_row {
    const char *name;
    const char *reason, *holder; /* of a wait; the second may be NULL */
    double weight;
    bool is_of_app;
};

/* The application's first, and among those and among the others the heaviest. */
struct breakdown_rows {
    ARRAY(struct breakdown_row) all;
    struct hash_map index_by_key; /* + 1 */
};

struct breakdown {
    struct blame blame;
    double shares[CATEGORY_COUNT];
    struct breakdown_rows packages; /* each with the framework's and the native code that it calls */
    struct breakdown_rows waits;    /* by the innermost method of the application, or else by the innermost of any */
};

/* `breakdown` must be zeroed, and released after a failure too. Its names last as long as the exhibit. */
int breakdown_init(struct breakdown *breakdown, const struct exhibit *exhibit);
void breakdown_done(struct breakdown *breakdown);
