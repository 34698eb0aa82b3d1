/* The file format of speedscope: for each thread, when each frame was entered and left. */
#pragma once

#include "userspace/formats/writers.h"

/* The members of the file's object, without its braces. */
int speedscope_write_members(const struct exhibit *exhibits, size_t count, FILE *out);
