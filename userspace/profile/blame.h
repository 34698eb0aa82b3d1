/* Whose code each stack of a profile is charged to. */
#pragma once

#include "userspace/profile/category.h"

#define BLAME_NOBODY UINT32_MAX

/* Functions are the profile's, or BLAME_NOBODY. */
struct blamed_stack {
    uint32_t app;      /* the innermost of the application's own; behind `[held by]`, of the holder's */
    uint32_t waiter;   /* behind `[held by]`: the same before it */
    uint32_t owner;    /* the innermost of the application's or a package's */
    uint32_t managed;  /* the innermost managed one */
    uint8_t category;  /* that its leaf counts for */
    bool is_work_item; /* of the thread pool; only a physical stack shows that */
};

struct blame {
    const struct profile *profile;
    uint8_t *categories;         /* by function */
    struct blamed_stack *stacks; /* by node */
    bool has_app_code;
};

/* `blame` must be released after a failure too. */
int blame_init(struct blame *blame, const struct profile *profile);
void blame_done(struct blame *blame);
/* In elapsed time: whether a thread with that physical stack has nothing to do. */
bool blame_is_idle(const struct blame *blame, uint32_t node);
