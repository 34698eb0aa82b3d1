/* What a text report has above its tables of methods, and the columns that all its tables share. */
#pragma once

#include <stdio.h>

#include "userspace/profile/breakdown.h"

#define TEXT_COMPARISON_COLUMNS "    before     after    change"

void text_summary_print_findings(const struct exhibit *exhibits, size_t count, FILE *out);
/* The facts, and the tables of endpoints, packages and waits. */
int text_summary_print(const struct exhibit *exhibit, const struct breakdown *breakdown, FILE *out);

/* Of each of the two main tables, so that the report fits its screen. */
size_t text_summary_count_brief_rows(const struct exhibit *exhibit);
double text_summary_percent(const struct exhibit *exhibit, double weight);
const char *text_summary_weight_heading(const struct exhibit *exhibit);
void text_summary_print_weight(const struct exhibit *exhibit, double weight, FILE *out);
void text_summary_print_change(const struct exhibit *exhibit, double before, double after, FILE *out);
