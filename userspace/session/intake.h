/* Takes each sample from the sources to the aggregator. First it brings the roster up to the sample's time, as a stack
 * can be unwound only with the mappings and the names that its process had then. */
#pragma once

#include "userspace/session/roster.h"
#include "userspace/stacks/kept_stacks.h"

/* Set the first four, the unwinder's namer and the aggregator's options, and leave the rest zero. */
struct intake {
    struct roster *roster;
    struct sources *sources;
    struct task_events *task_events;
    struct recorder *recorder; /* may be NULL */
    struct unwinder unwinder;
    struct kept_stacks kept;
    struct aggregator aggregator;
    uint64_t known_until;    /* the kernel's events have been fetched up to this time */
    uint64_t drained_until;  /* and its samples taken up to this one */
    uint64_t drain_deadline; /* so that a flood of samples cannot keep the loop from its other work */
    uint64_t hurry_until;    /* until then, drains should follow each other closely */
};

/* The function of a `struct sample_sink`, whose context is the intake and whose owners are subjects. */
bool intake_take(void *context, void *owner, const struct sample *sample);
/* Takes what has come so far. */
void intake_drain(struct intake *intake);
/* Names what has been counted so far, so that no frame is in use. */
int intake_name_samples(struct intake *intake);
/* The roster's processes must still exist. */
void intake_done(struct intake *intake);
