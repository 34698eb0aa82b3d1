/* Sums up a profile of collections in a few lines, which it, or a profile of allocations, keeps as comments. */
#pragma once

#include "userspace/profile/profile.h"

#define GC_CAUSES_LEAF "[collection] "
#define GC_CAUSES_COMMENT "collections: "

/* A comment for each generation and reason, the longest pauses first, with the methods that triggered most of them. */
int gc_causes_add_comments(const struct profile *collections, struct profile *commented);
