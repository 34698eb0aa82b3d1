/* All that a session tells the user while it runs, and about each of its processes at the end. Nothing else in this
 * folder, or below it, prints. */
#pragma once

#include "userspace/session/subject.h"

/* What a process is, where its names come from, and what is missing. It is said only once. */
void report_subject(struct subject *subject);
/* What cannot wait: that a hazard was overridden, that the process has stopped answering, or that its files cannot be
 * read. Each is said only once. */
void report_news(struct subject *subject);
/* Gives whether that has not been said before. `source` is the file or table whose names are lost. */
bool report_lost_names(struct subject *subject, const char *source, bool has_budget);
void report_over_budget(const struct subject *subject, uint64_t budget, uint64_t cost);

/* For want of descriptors: a process is skipped, is taken up after all, or cannot even be looked for. */
void report_skipped(pid_t pid);
void report_resumed(pid_t pid);
void report_blindness(void);

void report_untraced_command(int error);
void report_new_cpu(void);
/* Prints each of `lines`, behind `prefix`. */
/* Why the memory of a runtime is not read for names. */
const char *report_distrust(const struct clr_runtime *runtime);
void report_lines(const char *prefix, const struct text *lines);
/* If DNPROF_DEBUG is set, has the log of libbpf and of the kernel's verifier printed. */
void report_bpf_log_if_wanted(void);
