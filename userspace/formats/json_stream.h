/* Pieces of JSON for outputs of millions of values, which are too large to be built in memory first. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* `text` must be printable UTF-8. No `<` is left in it, so it can neither end a script element nor open a comment. */
void json_stream_string(const char *text, FILE *out);
/* A comma, and then the number. */
void json_stream_next(uint64_t value, FILE *out);
