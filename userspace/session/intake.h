/* Takes in a session's samples, waits and allocations, each after the mappings and names that it needs. */
#pragma once

#include "userspace/session/session.h"

/* A sample_handler_fn and a task_filter_fn, whose context is the session. */
bool intake_take_sample(void *context, const struct sample_record *sample);
bool intake_wants_event(void *context, const struct task_event *event);

/* Takes what has come so far. */
void intake_drain(struct session *session);
/* Samples the threads that are not on a CPU, for the periods that have passed. */
void intake_take_waits(struct session *session);
/* Ends the runtimes' event sessions, and takes the rest of their events. */
void intake_finish_events(struct session *session);
