/* Times, durations and sizes as people type them. Times are nanoseconds since 1970. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    TIME_TEXT_BYTES = 32
};

/* To the nearest microsecond, so that a decimal fraction which has no exact double still means what was typed. */
uint64_t times_from_seconds(double seconds);
/* `500ms`, `90s`, `15m`, `1h30m`, `2 hours`, `7d`. */
bool times_parse_duration(const char *text, uint64_t *ret_nanoseconds);
/* `500M`, `1 GB`, `2GiB`, or a number of bytes. A K is 1,024 in each spelling. */
bool times_parse_size(const char *text, uint64_t *ret_bytes);
/* `now`; a duration, with or without `ago`; a date, `today` or `yesterday`, with or without a time of day; RFC 3339;
 * seconds since 1970; or a time of day alone. That is the last such time before `now` or, if `after` is not 0, the
 * first after that. Local time applies unless a zone is given. A date and time that the clock reads twice is the
 * first of the two that is not before `after`. */
bool times_parse(const char *text, uint64_t now, uint64_t after, uint64_t *ret_time);
/* Local time, in a form that times_parse() reads: with its offset if the clock reads so twice. Returns `out`. */
const char *times_format(uint64_t time, char out[TIME_TEXT_BYTES]);
