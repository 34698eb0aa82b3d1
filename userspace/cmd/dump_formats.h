/* The formats of `dnprof dump`. Each appends the dumps of one or more processes, and gives 0 or -ENOMEM. */
#pragma once

#include "userspace/session/dump.h"

int dump_format_text(const struct dump *dumps, size_t count, struct text *out);
int dump_format_json(const struct dump *dumps, size_t count, struct text *out);
