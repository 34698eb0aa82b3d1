/* Reads the command line. Each function says what is wrong, and returns -EINVAL, if it fails. */
#pragma once

#include <getopt.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "userspace/attach/attach_policy.h"
#include "userspace/profile/event_kind.h"

#define ARGUMENTS_MAX_PID 4194304U
#define ARGUMENTS_OPERAND 1

typedef ARRAY(pid_t) pid_list;

/* A whole number from 1 to `max`, with nothing around it. */
int arguments_number(const char *option, const char *text, unsigned max, unsigned *ret_value);
/* A list such as `12,34`, which is appended. */
int arguments_pids(const char *option, const char *text, pid_list *list);
/* A positive number of seconds, which may have a fraction. */
int arguments_seconds(const char *option, const char *text, uint64_t *ret_nanoseconds);
/* One of `count` words; the result is its index. */
int arguments_choice(const char *option, const char *text, const char *const *words, size_t count);
int arguments_perf_map_mode(const char *option, const char *text, enum perf_map_mode *ret_mode);
/* A list such as `cpu,wall`, of kinds of event in the set `allowed`. They are added to the set `*kinds`. */
int arguments_event_kinds(const char *option, const char *text, unsigned allowed, unsigned *kinds);
/* getopt_long(), which reports an unknown option, a missing value or a stray argument itself, and then gives '?'. If
 * `letters` starts with `-`, an argument that is no option gives ARGUMENTS_OPERAND, and those behind `--` are left at
 * `optind`. */
int arguments_next(int argc, char **argv, const char *letters, const struct option *options);
/* Returns the exit status. */
int arguments_print_help(const char *help);
