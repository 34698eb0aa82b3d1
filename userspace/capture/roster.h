/* The processes of a session: how they join it, end, and are forgotten. */
#pragma once

#include "userspace/capture/session.h"

/* As subject_new(). It is not sampled until it has been prepared. */
int roster_add(struct session *session, pid_t pid, pid_t *ret_owner);
/* Reads what is known of a process, and has it sampled from now on. */
int roster_prepare(struct session *session, struct subject *subject);
/* Adds a process while sampling is under way, unless it is there. It may have gone already, which is no error. */
void roster_join(struct session *session, pid_t pid);
/* Lets each process join that the session's rules choose. */
void roster_list_processes(struct session *session);
/* Follows a new mapping or an exec. */
void roster_apply(struct session *session, const struct task_event *event);
void roster_end(struct session *session, struct subject *subject, enum subject_state state);
/* No frame of any process may be in use. */
void roster_forget_ended(struct session *session);
