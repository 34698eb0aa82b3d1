/* The writer of each format. It is given one exhibit, or one for each of several kinds of event; a comparison comes
 * alone. It fails only for lack of memory, and the caller checks `out` for errors. */
#pragma once

#include <stdio.h>

#include "userspace/profile/exhibit.h"

int folded_write(const struct exhibit *exhibits, size_t count, FILE *out);
int pprof_write(const struct exhibit *exhibits, size_t count, FILE *out);
int text_report_write(const struct exhibit *exhibits, size_t count, FILE *out);
int json_report_write(const struct exhibit *exhibits, size_t count, FILE *out);
int speedscope_write(const struct exhibit *exhibits, size_t count, FILE *out);
int firefox_write(const struct exhibit *exhibits, size_t count, FILE *out);
int page_write(const struct exhibit *exhibits, size_t count, FILE *out);
