/* Tells the user when --by or --where asks for labels that the samples do not have. */
#pragma once

#include "userspace/profile/view.h"

/* Why the samples of one of EVENT_KINDS_OF_RUNTIME have no labels of requests, and what to do instead. */
const char *label_hints_lack_of_requests(enum event_kind kind);
/* Whether --where leaves a sample of any of the profiles. If not, it says so, with some of the values that exist. */
bool label_hints_check_filter(const struct label_filter *filter, const char *option,
                              const struct profile *const *profiles, size_t count);
/* Says so if the view needs labels of requests that one of the profiles cannot have, or that none has. */
void label_hints_tell_of_requests(const struct view_options *view, const struct profile *const *profiles, size_t count);
