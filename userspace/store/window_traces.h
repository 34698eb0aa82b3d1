/* Under load nearly every sample is of another trace, and ids do not compress. So a window keeps the ids of only the
 * traces that have the most samples, which are those that somebody may look for. */
#pragma once

#include "userspace/profile/profile.h"

#define WINDOW_MAX_TRACES 100U
#define WINDOW_MAX_SPANS 200U

/* Takes the labels `trace` and `span` from the other samples, and counts those in the window's quality. */
int window_traces_thin(struct profile *window);
