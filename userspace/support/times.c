#include "userspace/support/times.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define DAY_SECONDS 86400
#define LAST_SECOND 9000000000U       /* in the year 2255, and still within 63 bits of nanoseconds */
#define FIRST_EPOCH_SECOND 100000000U /* a smaller number is more likely a duration without its unit */

struct unit {
    const char *spellings; /* each between spaces */
    double size;
};

uint64_t times_from_seconds(double seconds)
{
    const uint64_t whole = (uint64_t)seconds;
    return SECONDS(whole) + 1000 * (uint64_t)llround((seconds - (double)whole) * 1e6);
}

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, " \t");
}

static bool accept_word(const char **at, const char *word)
{
    if (strncasecmp(*at, word, strlen(word)) != 0)
        return false;
    *at = skip_spaces(*at + strlen(word));
    return true;
}

static bool read_decimal(const char **at, double *ret_value)
{
    size_t length = strspn(*at, DIGITS);
    if (length > 0 && (*at)[length] == '.')
        length += 1 + strspn(*at + length + 1, DIGITS);
    char *end;
    *ret_value = strtod(*at, &end);
    if (length == 0 || end != *at + length)
        return false;
    *at = skip_spaces(end);
    return true;
}

/* A number and its unit. */
static bool read_quantity(const char **at, const struct unit *units, double *ret_value)
{
    if (!read_decimal(at, ret_value))
        return false;
    AUTO_TEXT struct text word = {0};
    text_add(&word, " ");
    for (; isalpha((unsigned char)**at); ++*at)
        text_add_char(&word, **at);
    text_add(&word, " ");
    *at = skip_spaces(*at);
    while (units->spellings && !strcasestr(units->spellings, text_string(&word)))
        units++;
    *ret_value *= units->size;
    return units->spellings != NULL;
}

static bool read_duration(const char **at, uint64_t *ret_nanoseconds)
{
    static const struct unit units[] = {
        {" ms ", 0.001},
        {" s sec secs second seconds ", 1},
        {" m min mins minute minutes ", 60},
        {" h hr hrs hour hours ", 3600},
        {" d day days ", 86400},
        {" w week weeks ", 604800},
        {0},
    };
    double seconds = 0;
    do {
        double part;
        if (!read_quantity(at, units, &part))
            return false;
        seconds += part;
    } while (is_digit(**at));
    if (seconds > LAST_SECOND)
        return false;
    *ret_nanoseconds = times_from_seconds(seconds);
    return true;
}

bool times_parse_duration(const char *text, uint64_t *ret_nanoseconds)
{
    const char *at = skip_spaces(text);
    return read_duration(&at, ret_nanoseconds) && !*at;
}

bool times_parse_size(const char *text, uint64_t *ret_bytes)
{
    static const struct unit units[] = {
        {"  b ", 1}, {" k kb kib ", 0x1p10}, {" m mb mib ", 0x1p20}, {" g gb gib ", 0x1p30}, {" t tb tib ", 0x1p40},
        {0},
    };
    const char *at = skip_spaces(text);
    double bytes;
    if (!read_quantity(&at, units, &bytes) || *at || bytes > 0x1p60)
        return false;
    *ret_bytes = (uint64_t)bytes;
    return true;
}

static bool accept_fields(const char **at, const char *format, struct tm *fields)
{
    struct tm found = *fields;
    const char *end = strptime(*at, format, &found);
    if (end) {
        *fields = found;
        *at = end;
    }
    return end != NULL;
}

static bool read_date(const char **at, struct tm *fields)
{
    if (accept_word(at, "yesterday")) {
        fields->tm_mday--;
        return true;
    }
    if (accept_word(at, "today"))
        return true;
    if (strspn(*at, DIGITS) != 4 || !accept_fields(at, "%Y-%m-%d", fields))
        return false;
    struct tm normalised = *fields;
    (void)timegm(&normalised);
    *at = skip_spaces(*at + (tolower((unsigned char)**at) == 't'));
    return normalised.tm_mday == fields->tm_mday; /* the 30th of February is not the 2nd of March */
}

struct calendar_time {
    struct tm fields;
    double fraction;
    bool has_date, has_zone;
};

static bool read_calendar_time(const char *at, struct calendar_time *time)
{
    const char *start = at;
    time->has_date = read_date(&at, &time->fields);
    if (!time->has_date && at != start)
        return false;
    if (!*at)
        return time->has_date;
    if (!accept_fields(&at, "%H:%M", &time->fields))
        return false;
    if (accept_fields(&at, ":%S", &time->fields) && *at == '.' && is_digit(at[1])) {
        time->fraction = strtod(at, NULL);
        at += 1 + strspn(at + 1, DIGITS);
    }
    at = skip_spaces(at);
    time->fields.tm_gmtoff = 0;
    time->has_zone = accept_word(&at, "z") || accept_word(&at, "utc") || accept_fields(&at, "%z", &time->fields);
    return !*skip_spaces(at);
}

/* When the clock read so. The two differ in the hour that is repeated as clocks go back. */
struct readings {
    time_t first, last;
};

static long offset_at(time_t seconds)
{
    struct tm fields;
    return localtime_r(&seconds, &fields) ? fields.tm_gmtoff : 0;
}

/* `as_if_utc` is what a clock reads. mktime() would choose one of two such moments, by what it was last asked. */
static struct readings find_readings(time_t as_if_utc)
{
    const time_t by_old_offset = as_if_utc - offset_at(as_if_utc - DAY_SECONDS);
    const time_t by_new_offset = as_if_utc - offset_at(as_if_utc + DAY_SECONDS);
    const bool old_fits = by_old_offset + offset_at(by_old_offset) == as_if_utc;
    if (by_new_offset + offset_at(by_new_offset) != as_if_utc) /* also for a time that the clock has skipped */
        return (struct readings){by_old_offset, by_old_offset};
    return (struct readings){old_fits ? by_old_offset : by_new_offset, by_new_offset};
}

/* Of two readings: the first from `anchor` on, or the last up to it. */
static time_t to_seconds(const struct calendar_time *time, int days_later, time_t anchor, bool looks_forward)
{
    struct tm fields = time->fields;
    fields.tm_mday += days_later;
    const time_t as_if_utc = timegm(&fields);
    if (time->has_zone)
        return as_if_utc - time->fields.tm_gmtoff;
    const struct readings readings = find_readings(as_if_utc);
    return (looks_forward ? readings.first >= anchor : readings.last > anchor) ? readings.first : readings.last;
}

static bool parse_calendar_time(const char *text, uint64_t now, uint64_t after, uint64_t *ret_time)
{
    struct calendar_time time = {0};
    const time_t today = (time_t)(now / SECONDS(1));
    (void)localtime_r(&today, &time.fields);
    time.fields.tm_hour = time.fields.tm_min = time.fields.tm_sec = 0;
    if (!read_calendar_time(text, &time))
        return false;

    time_t seconds = to_seconds(&time, 0, (time_t)(after / SECONDS(1)), true);
    if (!time.has_date) {
        const time_t anchor = after ? (time_t)(after / SECONDS(1)) : today;
        const int step = after ? 1 : -1;
        int days = (int)((anchor - today) / DAY_SECONDS) - 3 * step;
        do
            seconds = to_seconds(&time, days += step, anchor, after != 0);
        while (after ? seconds < anchor : seconds > anchor);
    }
    if ((uint64_t)seconds > LAST_SECOND)
        return false;
    *ret_time = SECONDS(seconds) + times_from_seconds(time.fraction);
    return true;
}

bool times_parse(const char *text, uint64_t now, uint64_t after, uint64_t *ret_time)
{
    text = skip_spaces(text);
    const char *at = text;
    if (accept_word(&at, "now") && !*at) {
        *ret_time = now;
        return true;
    }
    (void)accept_word(&at, "-");
    uint64_t ago;
    if (read_duration(&at, &ago) && (accept_word(&at, "ago") || !*at) && !*at) {
        *ret_time = now - MIN(ago, now);
        return true;
    }
    at = text + (text[0] == '@');
    double seconds;
    if (read_decimal(&at, &seconds) && !*at) {
        if (seconds > LAST_SECOND || (seconds < FIRST_EPOCH_SECOND && seconds != 0 && text[0] != '@'))
            return false;
        *ret_time = times_from_seconds(seconds);
        return true;
    }
    return parse_calendar_time(text, now, after, ret_time);
}

const char *times_format(uint64_t time, char out[TIME_TEXT_BYTES])
{
    const time_t seconds = (time_t)(time / SECONDS(1));
    struct tm fields;
    const struct readings readings = find_readings(seconds + offset_at(seconds));
    if (!localtime_r(&seconds, &fields) ||
        !(readings.first == readings.last ? strftime(out, TIME_TEXT_BYTES, "%F %T", &fields)
                                          : strftime(out, TIME_TEXT_BYTES, "%F %T%z", &fields)))
        out[0] = '\0';
    return out;
}
