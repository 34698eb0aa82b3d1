/* A timer stops a thread behind the instruction that has taken the time. Where the next one belongs to another line, or
 * to another inlined method, that would get the blame. A division is the exception: some processors break it off. */
#pragma once

#include "symbolizer/site_query.h"

/* Whether the sample's time belongs to the instruction before the pc, in the function [start, end). That is so if a
 * timer has stopped the thread, and it cannot have come there by a jump. It reads the function, so ask it last. */
bool skid_blames_predecessor(const struct site_query *query, uint64_t start, uint64_t end);
/* Whether the instruction to blame is a division. */
bool skid_blames_division(const struct site_query *query, uint64_t start, uint64_t end);
/* Of the lines of the pc and of the byte before it, the one to blame. Either may be NULL. */
struct frame *skid_choose_line(const struct site_query *query, uint64_t start, uint64_t end, struct frame *at_pc,
                               struct frame *before);
