/* Reads the values of options. Each function says what is wrong, and returns -EINVAL, if it fails. */
#pragma once

#include <getopt.h>
#include <stddef.h>
#include <stdint.h>

/* A whole number from 1 to `max`, with nothing around it. */
int arguments_number(const char *option, const char *text, unsigned long max, unsigned long *ret_value);
/* A positive number of seconds, which may have a fraction. */
int arguments_seconds(const char *option, const char *text, uint64_t *ret_nanoseconds);
/* One of `count` words; the result is its index. */
int arguments_choice(const char *option, const char *text, const char *const *words, size_t count);
/* getopt_long(), with -h and -o, that reports an unknown option or a missing value itself and then gives '?'. */
int arguments_next(int argc, char **argv, const struct option *options);
