/* How much the methods of a comparison differ between runs of the same thing, where a side has several. */
#pragma once

#include "userspace/profile/exhibit.h"

/* The views of each side's runs. */
struct runs {
    const struct profile *shown[2];
    size_t counts[2];
};

/* Sets the exhibit's margins. Its sides are the sums of the runs. */
int run_noise_measure(struct exhibit *exhibit, const struct runs *runs);
