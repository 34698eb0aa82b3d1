/* Which kinds of event the daemon takes from which processes, beside CPU time. Zeroed, it takes none. */
#pragma once

#include "userspace/process/process_labels.h"

struct event_rule {
    unsigned kinds;
    struct label_rules processes; /* one inclusion, or none for all processes */
};

struct event_rules {
    ARRAY(struct event_rule) rules;
};

/* The kinds for a process; or with NULL, those that any process may have. */
unsigned event_rules_kinds(const struct event_rules *rules, const struct process_labels *labels);
bool event_rules_equal(const struct event_rules *one, const struct event_rules *other);
void event_rules_done(struct event_rules *rules);
