/* What `dnprof profile` tells the user at the end. */
#pragma once

#include "userspace/session/session.h"

/* Where each process's names came from, and what is missing. */
void summary_report_subjects(const struct session *session);
/* That, and a line of counts for each kind of event. */
void summary_print(const struct session *session, const struct bundle *bundle);
