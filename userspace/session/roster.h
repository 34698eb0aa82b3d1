/* The processes of a session: how they join it, are skipped, end, and are forgotten. */
#pragma once

#include "userspace/session/session.h"

/* These stay free for what is opened only for a moment: to switch a perf map off, or to write a window. */
#define ROSTER_RESERVED_DESCRIPTORS 16

/* As subject_new(). It is not sampled until it has been prepared. */
int roster_add(struct session *session, pid_t pid, pid_t *ret_owner);
/* Reads what is known of a process. */
int roster_prepare(struct session *session, struct subject *subject);
/* Has it sampled. Call it again while `subject->awaits_hijack`, once the runtime is mapped. */
int roster_watch(struct session *session, struct subject *subject);
/* Adds a process while sampling is under way, unless it is there. It may have gone already, which is no error.
 * For lack of descriptors it is skipped, and the user is told. */
void roster_join(struct session *session, pid_t pid);
/* The same for a process of a launched command, as it was at that sample, even if it has gone or has exec'd since. */
void roster_join_sampled(struct session *session, const struct sample_record *sample);
/* Lets each process join that the session's rules choose. */
void roster_list_processes(struct session *session);
/* Sets how many descriptors the processes' files must leave free. */
void roster_reserve_descriptors(struct session *session);
/* Keeps a process from joining: for lack of descriptors until there are some, for its memory until it exits. */
void roster_skip(struct session *session, const struct live_process *process, enum skip_reason reason);
size_t roster_count_skipped(const struct session *session, enum skip_reason reason);
/* Lets those join for which there are descriptors now, and forgets those that have gone. */
void roster_retry_skipped(struct session *session);
/* Follows a new mapping or an exec. */
void roster_apply(struct session *session, const struct task_event *event);
void roster_end(struct session *session, struct subject *subject, enum subject_state state);
/* No frame of any process may be in use. */
void roster_forget_ended(struct session *session);
